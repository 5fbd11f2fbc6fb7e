//! The command's implementation. It is no part of the library's interface.

mod arguments;
mod bench;
mod burn;
mod check;
mod destination;
mod doctor;
mod init;
mod report_files;
mod runner;
mod sources;

use std::io::Write;

use clap::Parser;

use self::arguments::{Arguments, Command};
use crate::error::Result;
use crate::report::text::printable;
use crate::shader::limits::on_deep_stack;

/// The exit statuses.
mod status {
    pub const OK: i32 = 0;
    pub const FAULT: i32 = 1;
    pub const UNCHECKED: i32 = 2;
    pub const INCONCLUSIVE: i32 = 3;
    pub const INTERRUPTED: i32 = 130;
}

/// Runs a command line, and returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = impl Into<std::ffi::OsString> + Clone>) -> i32 {
    log_if_asked();
    hush_lost_devices();
    dispatch(Arguments::parse_from(arguments).command).unwrap_or_else(|error| {
        complain(&error);
        status::UNCHECKED
    })
}

/// `GRADPROBE_LOG=debug` shows each stage on standard error.
fn log_if_asked() {
    if let Some(level) = std::env::var("GRADPROBE_LOG").ok().and_then(|level| level.parse::<tracing::Level>().ok()) {
        let _ = tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr).try_init();
    }
}

/// wgpu panics when it loses a device. That becomes an error, which says it once.
fn hush_lost_devices() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.payload_as_str().is_some_and(|text| text.starts_with("Error in Device::poll")) {
            usual(panic);
        }
    }));
}

fn dispatch(command: Command) -> Result<i32> {
    match command {
        Command::Check { cases, run } => {
            Ok(runner::run(&run, &sources::sources(&cases.paths), || check::tasks(&cases, &run)))
        }
        Command::Burn { suite, run } => burn::run(&suite, &run),
        Command::Init { shaders } => on_deep_stack(|| init::run(&shaders)),
        Command::Doctor { device } => doctor::run(&device),
        Command::Bench { cases, device, max_elements } => on_deep_stack(|| bench::run(&cases, &device, max_elements)),
    }
}

/// Prints to standard output. A closed pipe must not cost the reports or the exit status.
fn say(text: impl std::fmt::Display) {
    let _ = write!(anstream::stdout(), "{text}");
}

/// Prints to standard error, while a report has standard output.
fn say_aside(text: String) {
    let _ = write!(anstream::stderr(), "{text}");
}

fn complain(message: &dyn std::fmt::Display) {
    let style = anstyle::AnsiColor::Red.on_default().bold();
    let lines: Vec<String> = message.to_string().lines().map(printable).collect();
    say_aside(format!("{style}error{style:#}: {}\n", lines.join("\n")));
}
