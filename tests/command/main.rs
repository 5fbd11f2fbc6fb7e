//! The `gradprobe` command, as a user runs it.

mod bad_input;
mod checking;
mod init;
mod project;
mod reports;
mod tensor_files;
mod tools;
