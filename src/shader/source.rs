//! A shader as naga's IR, and the way from its spans back to the user's own lines.

use std::borrow::Cow;

use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Module, Span};

use super::adapt;
use super::files::Files;
use super::limits::{self, Excess};
use super::locate::{bad_access, failing_statement};
use super::preprocess::{plain_names, preprocess};
use super::spirv::Native;
use super::text::Text;
use crate::error::place::{Place, Source};
use crate::error::{Error, Result, with_causes};

/// What naga says when valid WGSL is beyond it.
const NAGA_LIMITS: [&str; 5] =
    ["not yet", "unimplemented", "not implemented", "can't be passed into functions", "recursion limit"];
/// Each takes a parse of its own.
const MOST_ATOMIC_READS: usize = 256;

#[derive(Default)]
pub(crate) struct Parsed {
    pub text: Text,
    pub module: Module,
    pub dropped_subgroups: bool,
    /// The SPIR-V that `module` was read from, if it was.
    pub native: Option<Native>,
    pub(super) name: String,
}

pub(crate) fn validate(
    module: &Module,
) -> std::result::Result<ModuleInfo, Box<naga::WithSpan<naga::valid::ValidationError>>> {
    let module: Cow<Module> = adapt::with_flat_sizes(module);
    Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).map_err(Box::new)
}

impl Parsed {
    pub fn wgsl(shader: &Source, files: &mut Files) -> Result<Self> {
        let (text, absent) = preprocess(shader, files)?;
        let (text, dropped_subgroups) = adapt::directives_first(&text)?;
        let mut parsed = Self { text, dropped_subgroups, name: shader.name.clone(), ..Self::default() };
        limits::admit_text(&parsed.text).map_err(|excess| parsed.refusal(excess))?;
        let mut module = parsed.parse(&absent)?;
        limits::admit_module(&module).map_err(|excess| parsed.refusal(excess))?;
        adapt::bind_immediates(&mut module);
        adapt::specialise_pointers(&mut module).map_err(|excess| parsed.refusal(excess))?;
        let variables = module.global_variables.iter_mut().map(|(_, variable)| &mut variable.name);
        let overrides = module.overrides.iter_mut().map(|(_, constant)| &mut constant.name);
        let entries = module.entry_points.iter_mut().map(|point| &mut point.name);
        variables.chain(overrides).flatten().chain(entries).for_each(|name| *name = plain_names(name));
        validate(&module).map_err(|error| {
            parsed.error(error.spans().last().map(|(span, _)| *span), &with_causes(error.as_inner())).caused_by(*error)
        })?;
        Ok(Self { module, ..parsed })
    }

    /// Older toolchains let an atomic be read like any variable. naga says where, one place at a time.
    /// `absent` are the imports that were not found.
    fn parse(&mut self, absent: &[String]) -> Result<Module> {
        let mut repairs = 0..MOST_ATOMIC_READS;
        loop {
            let error = match naga::front::wgsl::parse_str(&self.text) {
                Ok(module) => return Ok(module),
                Err(error) => error,
            };
            let span = error.labels().next().map(|(span, _)| span);
            let is_read = error.message().starts_with("atomic variables cannot be accessed directly");
            // Behind `&` it is a pointer that is read elsewhere.
            let read =
                span.and_then(|span| span.to_range()).filter(|read| is_read && !self.text[..read.start].ends_with('&'));
            if let Some((read, _)) = read.zip(repairs.next()) {
                self.text = self.text.edited([(read.start..read.start, "atomicLoad(&"), (read.end..read.end, ")")])?;
                continue;
            }
            let details = error.labels().map(|(_, label)| label).chain(error.notes());
            let parts: Vec<&str> =
                [error.message()].into_iter().chain(details.filter(|detail| !detail.is_empty())).collect();
            let mut message = parts.join("; ");
            if message.starts_with("no definition in scope") && !absent.is_empty() {
                message += &format!(
                    ". There is no module `{}` in `prelude`, beside the shader, or in an `include` folder",
                    absent.join("` or `")
                );
            }
            let span = span.filter(Span::is_defined).or_else(|| failing_statement(&self.text, error.message()));
            return Err(self.error(span, &message).caused_by(error.clone()));
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Why `module` holds only the declarations and none of the code, if it does.
    pub fn opaque(&self) -> Option<&str> {
        self.native.as_ref()?.opaque.as_deref()
    }

    /// The names by which a case may mean its variables.
    pub fn variable_names(&self) -> impl Iterator<Item = &str> {
        let own = self.module.global_variables.iter().filter_map(|(_, global)| global.name.as_deref());
        own.chain(self.native.iter().flat_map(|native| &native.names).map(String::as_str))
    }

    pub fn error(&self, span: Option<Span>, message: &str) -> Error {
        let mut message = plain_names(message);
        if message.contains("Invalid access into expression") {
            message = bad_access(&self.text, span);
        }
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
        let error = Error::limit(plain_names(&message));
        self.place(span).map_or_else(|| error.clone().within(self.name()), |place| place.locate(error.clone()))
    }

    /// Where a span of the module lies in the user's own files. In GLSL it is the whole line, and a `.spv` file
    /// has none.
    pub fn place(&self, span: Span) -> Option<Place> {
        let range = span.to_range()?;
        match &self.native {
            Some(native) => self.text.place(self.text.line(native.line_at(range.start)?)?),
            None => self.text.place(range),
        }
    }
}
