//! Case files as ordinary tests.

fn main() {
    gradprobe::Harness::new().case_files("benches/kernels").run()
}
