//! Shaders in every language, run as they were written and in their rewrites.
//!
//! A case at one set of params is resolved to a `program`: a `layout` of buffers, and a list of steps for each side. The
//! `runner` launches those. The same steps also run as `replicas`, with `tangents` and other shadows, and with
//! `instruments`. Each rewrite is made once for a kernel, when it is first needed, and one that fails costs only itself.

pub(crate) mod causes;
mod code;
mod instruments;
pub(super) mod layout;
mod limits;
mod lowering;
mod modules;
mod native;
mod pipeline;
pub(crate) mod program;
mod replicas;
mod resolver;
mod rewritten;
mod second_order;
mod shaders;
mod shadowing;

mod runner;
mod subgroups;
mod tangents;
mod uniforms;
mod unread;
mod watch;
mod windows;

use std::sync::Arc;

pub(crate) use self::modules::modules;
use self::program::Program;
use self::runner::ProgramRunner;
use super::kind::{NO_F64_TENSORS, OpKind, Setting};
use crate::adapters::wgsl::layout::Layout;
use crate::engine::job::Job;
use crate::engine::meter::Meter;
use crate::engine::op::{Op, Runs};
use crate::error::Result;
use crate::gpu::adapter::Gpu;
use crate::gpu::executor::DeviceExecutor;
use crate::gpu::session::Session;
use crate::host::params::Params;
use crate::host::sizes::Sizes;
use crate::report::{Finding, Kind};
use crate::shader::constants::integer_constants;
use crate::spec::Spec;
use crate::spec::expr::Expr;
use crate::spec::settings::Settings;
use crate::spec::wgsl::Wgsl;

/// An executor on the chosen adapter, once the self-test has passed there.
pub(crate) fn admitted_executor(settings: &Settings) -> Result<DeviceExecutor<Session>> {
    admitted_on(&Gpu::open(settings.adapter.as_deref())?, settings)
}

pub(super) fn admitted_on(gpu: &Arc<Gpu>, settings: &Settings) -> Result<DeviceExecutor<Session>> {
    let within = |timeout| {
        move |accumulator| DeviceExecutor::new(Session::new(gpu.clone(), Meter::default(), timeout), accumulator)
    };
    gpu.self_tests
        .admit(settings.accumulator, gpu.has_f64(), within(Settings::default().timeout))
        .map(within(settings.timeout))
}

impl OpKind for Wgsl {
    fn shaders(&self) -> Option<&Wgsl> {
        Some(self)
    }

    fn validate(&self, spec: &Spec, params: &Params) -> Result<()> {
        self.admit_counts(spec)?;
        let program = Program::new(self, spec, params)?;
        let gpu = Gpu::open(spec.settings.adapter.as_deref())?;
        program.check_native(&gpu)?;
        program.check_limits(&gpu)?;
        let mut drawn = program.layout.buffers.iter().filter(|buffer| !buffer.is_gradient && buffer.settings.is_none());
        drawn.try_for_each(|buffer| buffer.owner.admit_draws(buffer.dtype, params, spec.settings.seed))
    }

    fn sizes(&self, spec: &Spec, params: &Params) -> Result<Sizes> {
        self.admit_counts(spec)?;
        let (program, mut sizes) = (Program::new(self, spec, params)?, Sizes::default());
        for step in program.steps() {
            let (pass, workgroup) = (step.pass, step.code.module.entry_points[0].workgroup_size.map(i64::from));
            sizes.workgroups.extend(workgroup.into_iter().chain([workgroup.iter().product()]));
            let expressions = pass.threads.iter().chain(&pass.workgroups).chain(pass.params.values()).flatten();
            sizes.constants.extend(expressions.flat_map(Expr::integers).chain(integer_constants(&step.code.module)));
        }
        Ok(sizes)
    }

    fn with_op<T>(&self, spec: &Spec, params: &Params, work: impl FnOnce(Op, &Job, Setting) -> Result<T>) -> Result<T> {
        let program = Program::new(self, spec, params)?;
        let executor = admitted_executor(&spec.settings)?;
        let adapter = executor.launcher.gpu.report(executor.accumulator.key());

        let executor = executor.fitted(&spec.settings, &program.layout)?;
        let runner = ProgramRunner::new(executor, &program, params, spec)?;
        let job = Job {
            is_via_host: program.layout.has_f64(),
            ..Job::new(&runner.executor, spec, params, runner.signature())?
        };
        let notes = program
            .notes
            .iter()
            .map(|note| Finding::new(Kind::Shader, note))
            .chain(unread::findings(self, spec, &program))
            .chain(watch::unwatched(&runner.executor.launcher, &program)?)
            .collect();
        work(
            Op::Program(&runner),
            &job,
            Setting { adapter, notes, host_reason: program.layout.has_f64().then(|| NO_F64_TENSORS.into()) },
        )
    }
}

impl DeviceExecutor<Session> {
    /// Keeps an op's large tensors on the device, once that has passed its self-test. Our shaders cannot work on doubles.
    pub(super) fn fitted(self, settings: &Settings, layout: &Layout) -> Result<Self> {
        let most_on_host = if layout.has_f64() { usize::MAX } else { settings.most_on_host };
        if layout.buffers.iter().any(|buffer| buffer.len() > most_on_host) {
            let aside = Self::new(self.launcher.aside(), self.accumulator).keeping_on_host(0);
            self.launcher.gpu.self_tests.admit_large(self.accumulator, &aside)?;
        }
        Ok(self.keeping_on_host(most_on_host))
    }
}
