//! The `gradprobe` command, as a user runs it.

mod bad_input;
mod checking;
mod fuzz;
mod limits;
mod init;
mod project;
#[cfg(unix)]
mod report_files;
mod reports;
mod tensor_files;
mod tools;
