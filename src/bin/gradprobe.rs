//! The `gradprobe` command.

fn main() {
    // Returning would drop the device, which waits for a kernel that may never end.
    std::process::exit(gradprobe::cli::run(std::env::args_os()));
}
