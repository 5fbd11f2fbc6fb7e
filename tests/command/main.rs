//! The `gradprobe` command, as a user runs it.

mod bad_input;
mod checking;
mod fuzz;
mod init;
mod limits;
mod project;
#[cfg(unix)]
mod report_files;
mod reports;
mod tensor_files;
mod tools;
