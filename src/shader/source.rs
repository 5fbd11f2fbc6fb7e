//! Joins a shader with its prelude, parses it, and points naga's errors at the user's own lines.

use std::sync::Arc;

use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Module, Span};

use super::limits::{self, Excess};
use crate::error::place::{Place, Source};
use crate::error::{Error, Result, with_causes};

/// What naga says when valid WGSL is beyond it.
const NAGA_LIMITS: [&str; 5] =
    ["not yet", "unimplemented", "not implemented", "can't be passed into functions", "recursion limit"];

pub(crate) struct Parsed {
    pub text: String,
    pub module: Module,
    pub dropped_subgroups: bool,
    /// Each file, with where it starts in `text`.
    parts: Vec<(Arc<Source>, usize)>,
}

pub(crate) fn validate(
    module: &Module,
) -> std::result::Result<ModuleInfo, Box<naga::WithSpan<naga::valid::ValidationError>>> {
    Validator::new(ValidationFlags::all(), Capabilities::all()).validate(module).map_err(Box::new)
}

impl Parsed {
    /// `files` are the prelude and then the shader.
    pub fn new(files: Vec<Source>) -> Result<Self> {
        let files: Vec<Arc<Source>> = files.into_iter().map(Arc::new).collect();
        let mut parsed = Self::join(&files, false);
        limits::admit_text(&parsed.text).map_err(|excess| parsed.refusal(excess))?;
        let mut module = naga::front::wgsl::parse_str(&parsed.text);
        if module.is_err() && Self::join(&files, true).text != parsed.text {
            parsed = Self::join(&files, true);
            module = naga::front::wgsl::parse_str(&parsed.text);
        }
        parsed.module = module.map_err(|error| {
            let details = error.labels().map(|(_, label)| label).chain(error.notes());
            let parts: Vec<&str> =
                [error.message()].into_iter().chain(details.filter(|detail| !detail.is_empty())).collect();
            parsed.error(error.labels().next().map(|(span, _)| span), &parts.join("; ")).caused_by(error.clone())
        })?;
        limits::admit_module(&parsed.module).map_err(|excess| parsed.refusal(excess))?;
        validate(&parsed.module).map_err(|error| {
            parsed.error(error.spans().last().map(|(span, _)| *span), &with_causes(error.as_inner())).caused_by(*error)
        })?;
        Ok(parsed)
    }

    /// Directives must precede every declaration, so they move ahead of the prelude. Blanks take their
    /// place, which keeps every offset.
    fn join(files: &[Arc<Source>], dropped_subgroups: bool) -> Self {
        let (mut directives, mut body, mut starts) = (String::new(), String::new(), Vec::new());
        for (number, file) in files.iter().enumerate() {
            starts.push(body.len());
            let mut in_header = true;
            for line in file.text.split_inclusive('\n') {
                let code = line.trim_start();
                let end = line.find(';').filter(|_| {
                    in_header && ["enable ", "requires ", "diagnostic("].iter().any(|word| code.starts_with(word))
                });
                in_header &= !["@", "fn ", "var", "struct ", "const "].iter().any(|word| code.starts_with(word));
                let Some(end) = end.filter(|_| number > 0 || (dropped_subgroups && line.contains("subgroups"))) else {
                    body += line;
                    continue;
                };
                let directive = line[..end].trim();
                match directive.strip_prefix("enable ") {
                    Some(names) => names
                        .split(',')
                        .map(str::trim)
                        .filter(|name| !(name.is_empty() || dropped_subgroups && *name == "subgroups"))
                        .for_each(|name| directives += &format!("enable {name};")),
                    None => directives += &format!("{directive};"),
                }
                body += &(" ".repeat(end + 1) + &line[end + 1..]);
            }
            body += "\n";
        }
        let parts = files.iter().cloned().zip(starts.into_iter().map(|start| directives.len() + start)).collect();
        Self { text: directives + &body, module: Module::default(), dropped_subgroups, parts }
    }

    pub fn name(&self) -> &str {
        self.parts.last().map_or("", |(file, _)| &file.name)
    }

    pub fn error(&self, span: Option<Span>, message: &str) -> Error {
        let is_limit = NAGA_LIMITS.iter().any(|limit| message.to_lowercase().contains(limit));
        let error = match is_limit {
            true => Error::shader(format!(
                "this may be valid WGSL, but it is beyond naga, the compiler that wgpu uses: {message}"
            )),
            false => Error::shader(message),
        };
        match span.and_then(|span| self.place(span)) {
            Some(place) => place.locate(error),
            None => error.within(self.name()),
        }
    }

    pub fn refusal(&self, Excess { span, message }: Excess) -> Error {
        let error = Error::limit(message);
        self.place(span).map_or_else(|| error.clone().within(self.name()), |place| place.locate(error.clone()))
    }

    /// Where a span of the module lies in the user's own files.
    pub fn place(&self, span: Span) -> Option<Place> {
        let range = span.to_range()?;
        let (file, start) = self.parts.iter().rfind(|(_, start)| *start <= range.start)?;
        Some(Place::new(file, range.start - start..range.end - start))
    }
}
