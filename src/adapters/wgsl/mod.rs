//! WGSL shaders as subjects, run as they were written.

mod layout;
mod pipeline;
pub(crate) mod program;
pub(crate) mod reflect;
mod replicas;
pub(crate) mod rewrite;
pub(crate) mod source;
mod subject;
mod uniforms;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use self::program::Program;
pub(crate) use self::subject::WgslSubject;
use crate::case::declaration::{Buffer, Role, expressions};
use crate::case::expr::Expr;
use crate::case::place::{Place, Source};
use crate::check::agreement::{self, Evaluation};
use crate::check::kind::{Kind, NO_F64_TENSORS, Setting, Use};
use crate::check::sweep;
use crate::check::{Check, Spec};
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::adapter::Gpu;
use crate::gpu::executor::DeviceExecutor;
use crate::gpu::session::Session;
use crate::host::dtype::Dtype;
use crate::host::report::{CheckReport, Finding, Params};
use crate::probe::executor::Meter;
use crate::probe::subject::Subject;
use crate::probe::via_host::ViaHost;
use crate::settings::Settings;

/// WGSL text, in a file or in a string.
#[derive(Debug, Clone)]
pub struct Shader {
    origin: Origin,
    place: Place,
}

#[derive(Debug, Clone)]
enum Origin {
    Path(PathBuf),
    Text(String),
}

impl Shader {
    /// The file at `path`, read when the check runs.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self { origin: Origin::Path(path.into()), place: Place::default() }
    }

    /// This source text.
    pub fn source(text: impl Into<String>) -> Self {
        Self { origin: Origin::Text(text.into()), place: Place::default() }
    }

    pub(crate) fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    fn read(&self) -> Result<Source> {
        match &self.origin {
            Origin::Path(path) => Source::read(path).map_err(|error| self.place.locate(error)),
            Origin::Text(text) => Ok(Source::new("shader", text)),
        }
    }
}

/// One dispatch of one entry point.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Pass {
    pub(crate) entry: String,
    pub(crate) shader: Option<Shader>,
    pub(crate) threads: Option<Vec<Expr>>,
    pub(crate) workgroups: Option<Vec<Expr>>,
    pub(crate) bind: IndexMap<String, String>,
    pub(crate) params: IndexMap<String, Vec<Expr>>,
    pub(crate) unused: Vec<String>,
    pub(crate) place: Place,
}

impl Pass {
    /// A pass of this entry point. It needs [`threads`](Self::threads) or [`workgroups`](Self::workgroups).
    pub fn new(entry: impl Into<String>) -> Self {
        Self { entry: entry.into(), ..Self::default() }
    }

    /// At least this many threads along each of up to three axes.
    pub fn threads(self, counts: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        Self { threads: Some(expressions(counts)), ..self }
    }

    /// Exactly this many workgroups along each of up to three axes.
    pub fn workgroups(self, counts: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        Self { workgroups: Some(expressions(counts)), ..self }
    }

    /// The shader of this pass, in place of the check's.
    pub fn shader(self, shader: Shader) -> Self {
        Self { shader: Some(shader), ..self }
    }

    /// Binds a shader variable to a buffer of another name.
    pub fn bind(mut self, variable: impl Into<String>, buffer: impl Into<String>) -> Self {
        self.bind.insert(variable.into(), buffer.into());
        self
    }

    /// Binds a dummy to a variable that the entry point mentions but does not need.
    pub fn unused(mut self, variable: impl Into<String>) -> Self {
        self.unused.push(variable.into());
        self
    }

    /// Gives a uniform field or an override a value, for this pass only.
    pub fn param(self, name: impl Into<String>, value: impl Into<Expr>) -> Self {
        self.param_list(name, [value])
    }

    /// Gives a vector, matrix or array field its values.
    pub fn param_list(mut self, name: impl Into<String>, values: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        self.params.insert(name.into(), expressions(values));
        self
    }
}

/// The kind of a [`Check`] of WGSL shaders.
#[derive(Debug, Clone, Default)]
pub struct Wgsl {
    pub(crate) shader: Option<Shader>,
    pub(crate) prelude: Vec<Shader>,
    pub(crate) replacements: Vec<(String, Expr)>,
    pub(crate) forward: Vec<Pass>,
    pub(crate) backward: Vec<Pass>,
    pub(crate) surrogate: Vec<Pass>,
}

impl Check<Wgsl> {
    /// Reads a case file.
    ///
    /// ```
    /// gradprobe::Check::case_file("examples/kernels/softplus.toml")?.run()?.assert_ok();
    /// # Ok::<(), gradprobe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the file cannot be read or is no case file. The message points at the line.
    pub fn case_file(path: impl AsRef<Path>) -> Result<Self> {
        crate::case::file::parse(Source::read(path.as_ref())?, path.as_ref())
    }

    /// Starts a check of a shader. Buffers bind to its storage variables by name.
    pub fn wgsl(name: impl Into<String>, shader: Shader) -> Self {
        Self { spec: Spec::new(name), kind: Wgsl { shader: Some(shader), ..Wgsl::default() } }
    }

    /// Adds an output.
    pub fn output(mut self, buffer: Buffer) -> Self {
        self.spec.declare(Role::Output, buffer.0);
        self
    }

    /// Adds a buffer for saved activations or temporaries.
    pub fn scratch(mut self, buffer: impl Into<Buffer>) -> Self {
        self.spec.declare(Role::Scratch, buffer.into().0);
        self
    }

    /// Appends a pass to the forward.
    pub fn forward(mut self, pass: Pass) -> Self {
        self.kind.forward.push(pass);
        self
    }

    /// Appends a pass to the backward.
    pub fn backward(mut self, pass: Pass) -> Self {
        self.kind.backward.push(pass);
        self
    }

    /// Appends a pass to the surrogate forward: the smooth function that a straight-through backward
    /// differentiates. It is probed in place of the forward, which still runs before each backward.
    pub fn surrogate(mut self, pass: Pass) -> Self {
        self.kind.surrogate.push(pass);
        self
    }

    /// Puts more WGSL before every shader.
    pub fn prelude(mut self, shader: Shader) -> Self {
        self.kind.prelude.push(shader);
        self
    }

    /// Puts a value in place of each occurrence of `text`, before the shaders are parsed.
    pub fn replace(mut self, text: impl Into<String>, value: impl Into<Expr>) -> Self {
        self.kind.replacements.push((text.into(), value.into()));
        self
    }

    /// Runs the check.
    ///
    /// # Errors
    /// If nothing could be checked: see [`ErrorKind`]. A wrong gradient is no error, but a report.
    pub fn run(self) -> Result<CheckReport> {
        sweep::run(&self)
    }

    /// Runs forward and backward without probing, to [compare](Evaluation::compare) them with another op's.
    ///
    /// # Errors
    /// As for `run`, and if the check sweeps.
    pub fn evaluate(self) -> Result<Evaluation> {
        agreement::evaluate(&self, true)
    }
}

/// An executor on the chosen adapter, once the controls have passed there.
pub(crate) fn admitted_executor(settings: &Settings) -> Result<DeviceExecutor<Session>> {
    let gpu = Gpu::open(settings.adapter.as_deref())?;
    let executor = |accumulator| DeviceExecutor {
        launcher: Session::new(gpu.clone(), Meter::default(), settings.timeout),
        accumulator,
    };
    let for_controls = |accumulator| DeviceExecutor {
        launcher: Session::new(gpu.clone(), Meter::default(), Settings::default().timeout),
        accumulator,
    };
    gpu.controls.admit(settings.accumulator, gpu.has_f64(), for_controls).map(executor)
}

impl Kind for Wgsl {
    fn validate(&self, spec: &Spec, params: &Params) -> Result<()> {
        let program = Program::new(self, spec, params)?;
        program.check_limits(&*Gpu::open(spec.settings.adapter.as_deref())?)
    }

    fn with_subject<U: Use>(&self, spec: &Spec, params: &Params, usage: U) -> Result<U::Output> {
        let program = Program::new(self, spec, params)?;
        let executor = admitted_executor(&spec.settings)?;
        let adapter = executor.launcher.gpu.report(executor.accumulator.key());
        let subject = WgslSubject::new(executor, &program, params, spec.settings.seed)?;
        let job = spec.job(params, subject.signature())?;
        let notes = program.notes.iter().map(|note| Finding::note("shader", note)).collect();
        if program.layout.buffers.iter().any(|buffer| buffer.dtype == Dtype::F64) {
            usage.apply(
                ViaHost::new(subject),
                &job,
                Setting { adapter, notes, host_reason: Some(NO_F64_TENSORS.into()) },
            )
        } else {
            usage.apply(subject, &job, Setting { adapter, notes, host_reason: None })
        }
    }
}

fn shader_error(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Shader, message)
}
