//! Compiles Vulkan GLSL with `glslc`. It gets one text with all includes in place, so its line numbers are ours.

use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError, mpsc};
use std::time::Duration;

use super::files::Files;
use super::spirv::Binary;
use super::text::Text;
use super::tokens::{directive, lines, without_comments};
use crate::error::place::Source;
use crate::error::{Error, Result};

pub(crate) const HOW_TO_GET: &str = "On Debian and Ubuntu, `sudo apt-get install glslc`; on macOS, `brew install shaderc`; it is also in the Vulkan SDK";
/// Macros can grow without bound.
const PATIENCE: Duration = Duration::from_secs(30);
const MOST_CACHED: usize = 64;
const MOST_ERRORS: usize = 5;

pub(crate) fn compile(shader: &Source, files: &mut Files) -> Result<Binary> {
    type Cache = HashMap<(Vec<String>, String), Vec<u8>>;
    static COMPILED: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    let cache = || COMPILED.lock().unwrap_or_else(PoisonError::into_inner);

    let text = joined(shader, files)?;
    // Without optimisation the names stay, and `-g` keeps the lines.
    let mut arguments =
        ["-fshader-stage=compute", "--target-env=vulkan1.1", "-O0", "-g", "-o", "-", "-"].map(String::from).to_vec();
    let defined = files.around.defines.iter().filter(|(_, value)| *value != "false");
    arguments.extend(defined.map(|(name, value)| format!("-D{name}={}", if value == "true" { "1" } else { value })));
    let key = (arguments, text.to_string());
    let known = cache().get(&key).cloned();
    let bytes = match known {
        Some(bytes) => bytes,
        None => glslc(&key.0, &key.1)
            .map_err(|error| error.within(&shader.name))?
            .map_err(|log| refusal(&shader.name, &text, &log))?,
    };
    let binary = Binary::new(&shader.name, &bytes, text)?;
    let mut cache = cache();
    if cache.len() >= MOST_CACHED {
        cache.clear();
    }
    cache.insert(key, bytes);
    Ok(binary)
}

/// The first line of `glslc --version`.
#[cfg(feature = "cli")]
pub(crate) fn version() -> Option<String> {
    let output = glslc(&["--version".into()], "").ok()?.ok()?;
    String::from_utf8_lossy(&output).lines().next().map(String::from)
}

/// The prelude goes after `#version`. A `#line` would lead errors astray.
fn joined(shader: &Source, files: &mut Files) -> Result<Text> {
    let directives = |text: &Text, wanted: &str| -> Vec<_> {
        let code = without_comments(text, false);
        let found = lines(&code).filter(|line| directive(&code[line.clone()]).is_some_and(|(name, _)| name == wanted));
        found.map(|line| line.start..line.start + code[line].trim_end().len()).collect()
    };
    let (root, mut joined) = (files.open(shader)?, Text::default());
    let prelude = (0..files.prelude.len()).map(|number| files.open_prelude(number)).collect::<Result<Vec<_>>>()?;
    let split = directives(&root, "version").first().map_or(0, |line| line.end);
    joined.copy(&root, 0..split)?;
    for (text, _) in prelude.iter().zip(&files.prelude).filter(|(_, file)| !file.is_taken) {
        joined.insert("\n", text, 0)?;
        joined.append(text)?;
    }
    joined.copy(&root, split..root.len())?;
    joined.edited(directives(&joined, "line").into_iter().map(|line| (line, "")))
}

/// Its output, or as the inner error its log.
fn glslc(arguments: &[String], input: &str) -> Result<std::result::Result<Vec<u8>, String>> {
    let failed = |error: std::io::Error| {
        let message = match error.kind() {
            ErrorKind::NotFound => format!("GLSL is compiled by `glslc`, which is not on the PATH. {HOW_TO_GET}"),
            _ => format!("cannot run `glslc`: {error}"),
        };
        Error::shader(message).caused_by(error)
    };
    let mut command = Command::new("glslc");
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(failed)?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut output, mut log, (sender, ended)) = (Vec::new(), Vec::new(), mpsc::channel());
    // A broken pipe shows in the exit status.
    let is_late = std::thread::scope(|scope| {
        scope.spawn(|| stdin.map(|mut pipe| pipe.write_all(input.as_bytes())));
        scope.spawn(|| stderr.map(|mut pipe| pipe.read_to_end(&mut log)));
        scope.spawn(|| sender.send(stdout.map(|mut pipe| pipe.read_to_end(&mut output))));
        ended.recv_timeout(PATIENCE).is_err() && child.kill().is_ok()
    });
    let status = child.wait().map_err(failed)?;
    if is_late {
        return Err(Error::limit(format!("`glslc` did not finish within {} s", PATIENCE.as_secs())));
    }
    let log = String::from_utf8_lossy(&log);
    Ok(if status.success() {
        Ok(output)
    } else if log.is_empty() {
        Err(format!("`glslc` ended with {status}"))
    } else {
        Err(log.into())
    })
}

/// The first errors of the log, each at the user's own line.
fn refusal(name: &str, text: &Text, log: &str) -> Error {
    let located = |line: &str| {
        let (number, message) = line.strip_prefix("<stdin>:")?.split_once(": error: ")?;
        Some(text.error(text.line(number.parse().ok()?)?, message.trim_start_matches("'' :").trim()))
    };
    let of_file = |message: &str| Error::shader(message.trim()).within(name);
    let error = |line: &str| located(line).or_else(|| line.split_once("error: ").map(|(_, message)| of_file(message)));
    let errors = log.lines().filter(|line| !line.contains("compilation terminated")).filter_map(error);
    errors.take(MOST_ERRORS).reduce(|all, next| all.followed_by(&next)).unwrap_or_else(|| of_file(log))
}
