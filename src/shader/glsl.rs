//! Compiles Vulkan GLSL, or one kernel of an HLSL file. `glslc` gets one text with all includes in place, so its
//! line numbers are ours.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use super::files::{Files, Language};
#[cfg(feature = "cli")]
pub(crate) use super::glslc::HOW_TO_GET;
use super::glslc::{self, Compiled};
use super::spirv::Binary;
use super::text::Text;
use super::tokens::{directive, lines, without_comments};
use crate::error::place::Source;
use crate::error::{Error, Result};

const TARGETS: [&str; 3] = ["vulkan1.1", "vulkan1.2", "vulkan1.3"];
const MOST_CACHED: usize = 64;
const MOST_ERRORS: usize = 5;

pub(crate) fn compile(shader: &Source, files: &mut Files) -> Result<Binary> {
    type Cache = HashMap<(Vec<String>, String), Vec<u8>>;
    static COMPILED: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    let cache = || COMPILED.lock().unwrap_or_else(PoisonError::into_inner);

    let text = joined(shader, files)?;
    let entry = (Language::of(shader) == Language::Hlsl).then(|| files.around.entry.as_deref().unwrap_or("main"));
    let key = (arguments(files, &text, entry), text.to_string());
    let known = cache().get(&key).map(|bytes| (bytes.clone(), String::new()));
    let (bytes, log) = known.map_or_else(|| for_oldest_target(&key.0, &text, &shader.name), Ok)?;
    // glslang only warns of that, and compiles an entry point that does nothing.
    if let Some(entry) = entry.filter(|_| log.contains("Entry point not found")) {
        return Err(Error::case(format!(
            "{} has no kernel `{entry}`. `entry` names the function that has `[numthreads]`",
            shader.name
        )));
    }
    let mut binary = Binary::new(&shader.name, &bytes, text)?;
    if entry.is_some() {
        binary.normalise_hlsl();
    }
    let mut cache = cache();
    if cache.len() >= MOST_CACHED {
        cache.clear();
    }
    cache.insert(key, bytes);
    Ok(binary)
}

/// The functions of an HLSL file that have `[numthreads]`, before any condition is settled.
pub(crate) fn kernel_names(source: &Source) -> Vec<String> {
    let code = without_comments(&source.text, false);
    let name = |after: &str| {
        let (head, _) = after.split_once("void")?.1.split_once('(')?;
        Some(head.trim().to_owned()).filter(|name| !name.is_empty() && name.chars().all(super::tokens::is_word))
    };
    code.split("numthreads").skip(1).filter_map(name).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

/// The first line of `glslc --version`.
#[cfg(feature = "cli")]
pub(crate) fn version() -> Option<String> {
    let output = glslc::run(&["--version".into()], "").ok()?.output?;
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

/// Each is tried in turn. The oldest runs on the most drivers, and the later ones allow more.
fn for_oldest_target(arguments: &[String], text: &Text, name: &str) -> Result<(Vec<u8>, String)> {
    let mut logs = Vec::new();
    for target in TARGETS {
        let arguments = [arguments, &[format!("--target-env={target}")]].concat();
        let Compiled { output, log } = glslc::run(&arguments, text).map_err(|error| error.within(name))?;
        match output {
            Some(bytes) => return Ok((bytes, log)),
            None => logs.push(log),
        }
    }
    // An old `glslc` complains of the last target itself.
    let is_about_text = |log: &&String| log.contains("<stdin>");
    let shortest = logs.iter().filter(is_about_text).min_by_key(|log| log.lines().count());
    Err(refusal(name, text, shortest.unwrap_or(&logs[0])))
}

/// Without optimisation the names stay, and `-g` keeps the lines.
fn arguments(files: &Files, text: &Text, entry: Option<&str>) -> Vec<String> {
    let mut arguments = ["-fshader-stage=compute", "-O0", "-g"].map(String::from).to_vec();
    for (name, value) in &files.around.defines {
        let is_text = files.around.texts.contains(name);
        match value.as_str() {
            "false" if !is_text => {}
            "true" if !is_text => arguments.push(format!("-D{name}=1")),
            _ => arguments.push(format!("-D{name}={value}")),
        }
    }
    if let Some(entry) = entry {
        arguments.extend(["-x".into(), "hlsl".into(), format!("-fentry-point={entry}")]);
        arguments.extend(kernel_defines(text, entry).into_iter().map(|define| format!("-D{define}")));
    }
    arguments.extend(["-o", "-", "-"].map(String::from));
    arguments
}

/// Unity's `#pragma kernel name A B=2` defines names for that kernel alone.
fn kernel_defines(text: &Text, entry: &str) -> Vec<String> {
    let code = without_comments(text, false);
    let of_entry = |line| {
        let mut words = directive(line).filter(|(name, _)| *name == "pragma")?.1.split_whitespace();
        (words.next() == Some("kernel") && words.next() == Some(entry)).then(|| words.map(String::from).collect())
    };
    code.lines().find_map(of_entry).unwrap_or_default()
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
