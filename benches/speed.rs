//! The table of `gradprobe bench`: time to a verdict by op, size, plan and accumulator.

fn main() {
    let own = std::env::args().skip(1).filter(|argument| argument != "--bench");
    std::process::exit(gradprobe::cli::run(["gradprobe".into(), "bench".into()].into_iter().chain(own)));
}
