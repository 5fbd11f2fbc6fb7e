//! A temporary folder with a working case in it.

use std::path::{Path, PathBuf};
use std::process::Command;

pub const CASE: &str = include_str!("../../examples/kernels/softplus.toml");
pub const SHADER: &str = include_str!("../../examples/kernels/softplus.wgsl");

pub struct Project(tempfile::TempDir);

pub struct Ran {
    pub status: i32,
    /// Standard output, and then standard error.
    pub text: String,
}

impl Ran {
    #[track_caller]
    pub fn expect(self, status: i32, parts: &[&str]) -> Self {
        assert!(
            self.status == status && parts.iter().all(|part| self.text.contains(part)),
            "expected {status} and {parts:?}, got {}:\n{}",
            self.status,
            self.text
        );
        self
    }
}

pub fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    Ran {
        status: output.status.code().expect("no signal"),
        text: String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
    }
}

pub fn kernel(path: &str) -> String {
    std::path::absolute(Path::new("tests/kernels").join(path)).unwrap().display().to_string()
}

impl Project {
    pub fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("case.toml", CASE).write("softplus.wgsl", SHADER);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        // The packed tests run where Cargo's own path to the command does not exist.
        let mut command =
            Command::new(std::env::var_os("GRADPROBE_COMMAND").unwrap_or(env!("CARGO_BIN_EXE_gradprobe").into()));
        command.args(arguments).current_dir(self.0.path()).env_remove("CLICOLOR_FORCE");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        finish(&mut self.command(arguments))
    }

    /// Runs a line of `sh`, in which `gradprobe` is the command.
    #[cfg(unix)]
    pub fn shell(&self, line: &str) -> Ran {
        let (mut shell, script) = (Command::new("sh"), format!("gradprobe() {{ \"$0\" \"$@\"; }}; {line}"));
        shell.args(["-c", &script]).arg(self.command(&[]).get_program());
        finish(shell.current_dir(self.0.path()).env_remove("CLICOLOR_FORCE"))
    }

    /// Checks the case with one piece of its text replaced.
    pub fn check_edited(&self, old: &str, new: &str) -> Ran {
        assert!(CASE.contains(old));
        self.write("case.toml", CASE.replacen(old, new, 1)).run(&["check", "case.toml", "--json", "report.json"])
    }
}
