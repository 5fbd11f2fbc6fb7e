//! The command's implementation. It is no part of the library's interface.
//!
//! A driver can crash, hang or fill the memory on a user's shader. So the command runs twice. The process that the
//! user started (`runner`) prints and writes the reports, and never compiles a shader. It starts itself again with the
//! same arguments as a worker (`process`), which turns them into tasks and sends back each case as it finishes
//! (`worker`). One worker serves all tasks, and keeps its pipelines warm. If it dies, or passes a cap on time or memory,
//! its task becomes an error and a new worker goes on with the next.

mod arguments;
mod bench;
mod burn;
mod check;
mod collector;
mod destination;
mod doctor;
mod init;
mod memory;
mod process;
mod report_files;
mod runner;
mod sources;
mod unchecked;
mod worker;

use std::ffi::OsString;
use std::io::Write;

use clap::Parser;

use self::arguments::{Arguments, Command};
use crate::error::Result;
use crate::host::format::printable;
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
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> i32 {
    log_if_asked();
    hush_lost_devices();
    let arguments = Vec::from_iter(arguments.into_iter().map(Into::into));
    let parsed = Arguments::try_parse_from(&arguments).unwrap_or_else(|mistake| {
        if mistake.use_stderr() {
            report_files::replace_after_mistake(&arguments, &mistake);
        }
        mistake.exit()
    });
    dispatch(parsed.command).unwrap_or_else(|error| {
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
            // Only reports need to know what is read.
            let has_reports = run.worker.first_task.is_none() && run.reports().iter().any(Option::is_some);
            let sources = sources::sources(
                if has_reports { &cases.paths } else { &[] },
                &cases.around.prelude,
                &cases.around.include,
            );
            Ok(runner::run(&run, &sources, || check::tasks(&cases, &run)))
        }
        Command::Burn { suite, run } => burn::run(&suite, &run),
        Command::Init { shaders, around, adapter, worker } => Ok(runner::run_without_reports(&worker, || {
            Ok(init::tasks(&shaders, &around.drafter(adapter.as_deref()), worker.is_stepwise))
        })),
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
    // A line that a user's text begins might be a command to a CI runner, so all but a snippet's get a margin.
    let is_snippet =
        |line: &str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with(['|', '-']);
    let line = |(at, line)| format!("{}{}", if at == 0 || is_snippet(line) { "" } else { "  = " }, printable(line));
    let lines: Vec<String> = message.to_string().lines().enumerate().map(line).collect();
    say_aside(format!("{style}error{style:#}: {}\n", lines.join("\n")));
}
