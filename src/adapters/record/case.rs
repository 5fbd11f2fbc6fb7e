//! A recording as plain data, and as the case that the engine takes.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::error::Result;
use crate::gpu::adapter::label;
use crate::host::dtype::Dtype;
use crate::host::params::Params;
use crate::spec::Spec;
use crate::spec::declaration::{Buffer, Declaration, Input, Role, expressions};
use crate::spec::init::Init;
use crate::spec::params::ParamTable;
use crate::spec::wgsl::{Pass, Shader, Wgsl};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Forward,
    Backward,
    Surrogate,
}

impl Side {
    pub const ALL: [Self; 3] = [Self::Forward, Self::Backward, Self::Surrogate];

    pub fn key(self) -> &'static str {
        ["forward", "backward", "surrogate"][self as usize]
    }
}

/// Who made the launches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The user wrote the shaders, and new memory holds zeros.
    Wgpu,
    /// The shaders are generated, and new memory holds anything.
    #[cfg(feature = "cubecl")]
    CubeCl,
}

/// A buffer that the user did not declare.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Found {
    Constant(Arc<[u8]>),
    /// Scratch that starts with these bytes.
    Filled(Arc<[u8]>),
    Scratch {
        /// `None` unless all kernels agree on one float.
        dtype: Option<Dtype>,
        size: usize,
        is_zeroed: bool,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Binding {
    pub variable: String,
    pub buffer: String,
    /// `None` for all of it.
    pub window: Option<Range<usize>>,
    pub is_written: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Step {
    pub side: Side,
    pub entry: String,
    /// The name of its shader.
    pub file: String,
    pub(super) workgroups: [u32; 3],
    pub(super) bindings: Vec<Binding>,
    pub(super) params: Vec<(String, f64)>,
    pub(super) zeroes_workgroup_memory: bool,
    /// Whether it stands for a copy or a clear.
    pub is_generated: bool,
}

impl Step {
    fn writes(&self, buffer: &str) -> bool {
        self.bindings.iter().any(|binding| binding.is_written && binding.buffer == buffer)
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Launches {
    pub(super) buffers: IndexMap<String, Found>,
    /// By the name of their file.
    pub(super) shaders: IndexMap<String, Arc<str>>,
    pub steps: Vec<Step>,
}

pub(crate) struct RecordedCase {
    /// The op's own tensors, in plain numbers.
    pub declared: Spec,
    pub launches: Launches,
    pub origin: Origin,
    /// Where it was recorded.
    pub(super) adapter: wgpu::AdapterInfo,
}

/// `spec` with these tensors, and without params: a shader might have an override of the same name.
pub(super) fn declared(spec: &Spec, tensors: Vec<Declaration>, params: &Params) -> Result<Spec> {
    let plain = |tensor: Declaration| {
        let shape = expressions(tensor.shape(params)?);
        let init = tensor.init.as_ref().map(|init| {
            let pair = init.bounds(params)?.map(Into::into);
            Ok(match init {
                Init::Normal(_) => Init::Normal(pair),
                Init::Uniform(_) => Init::Uniform(pair),
                Init::Integers(_) => Init::Integers(pair),
                Init::LogUniform(_) => Init::LogUniform(pair),
                Init::Offsets(_) => Init::Offsets(pair),
                other => other.clone(),
            })
        });
        // Only a case of shaders knows these conventions, so the op itself is checked without them.
        init.transpose().map(|init| Declaration { shape, init, grad_scale: None, loss: None, ..tensor })
    };
    let tensors = tensors.into_iter().map(plain).collect::<Result<_>>()?;
    Ok(Spec { tensors, params: ParamTable::default(), parameter_expectations: Vec::new(), ..spec.clone() })
}

/// What a declared tensor starts with, as a list.
pub(super) fn listed(tensor: &Declaration, seed: u64) -> Result<Arc<[f64]>> {
    let mut values = Vec::new();
    for part in tensor.parts(tensor.dtype.unwrap_or(Dtype::F32), &Params::default(), seed)? {
        values.extend(part?.iter());
    }
    Ok(values.into())
}

impl Found {
    pub fn declaration(&self, name: &str) -> Declaration {
        let (role, declaration) = match *self {
            Self::Constant(ref bytes) => (Role::Constant, Input::bytes(bytes.clone()).named(name).0),
            Self::Filled(ref bytes) => (Role::Scratch, Input::bytes(bytes.clone()).named(name).0),
            Self::Scratch { dtype, size, is_zeroed } => {
                let typed = |dtype: Dtype| Buffer::new(name, [size.div_ceil(dtype.size())]).dtype(dtype);
                let buffer = dtype.map_or_else(|| Buffer::raw(name, size.div_ceil(4)), typed);
                (Role::Scratch, Declaration { zeroed: is_zeroed, ..buffer.0 })
            }
        };
        Declaration { role, ..declaration }
    }
}

impl RecordedCase {
    pub fn spec(&self) -> Spec {
        let mut spec = self.declared.clone();
        spec.tensors.extend(self.launches.buffers.iter().map(|(name, found)| found.declaration(name)));
        spec.settings.adapter = Some(label(&self.adapter));
        spec
    }

    pub fn wgsl(&self) -> Wgsl {
        let pass = |step: &Step| {
            let shader = Shader::named(&step.file, &*self.launches.shaders[&step.file]);
            let mut pass = Pass::new(&step.entry).shader(shader).workgroups(step.workgroups);
            for Binding { variable, buffer, window, .. } in &step.bindings {
                pass = match window {
                    Some(window) => pass.bind_range(variable, buffer, window.start, window.len()),
                    None => pass.bind(variable, buffer),
                };
            }
            let pass = step.params.iter().fold(pass, |pass, (name, value)| pass.param(name, *value));
            Pass { is_generated: step.is_generated, ..pass.zeroes_workgroup_memory(step.zeroes_workgroup_memory) }
        };
        let [forward, backward, surrogate] = Side::ALL.map(|side| self.steps(side).map(pass).collect());
        Wgsl { forward, backward, surrogate, ..Wgsl::default() }
    }

    /// The kernel of backward that gives a buffer its contents, through any copies, with its place among the steps.
    pub fn last_writer(&self, buffer: &str) -> Option<(usize, &Step)> {
        let (steps, mut buffer): (Vec<_>, _) = (self.steps(Side::Backward).enumerate().collect(), buffer);
        for (at, step) in steps.into_iter().rev() {
            match step.bindings.iter().find(|binding| !binding.is_written) {
                _ if !step.writes(buffer) => {}
                _ if !step.is_generated => return Some((at, step)),
                source => buffer = &source?.buffer,
            }
        }
        None
    }

    pub fn steps(&self, side: Side) -> impl Iterator<Item = &Step> {
        self.launches.steps.iter().filter(move |step| step.side == side)
    }
}
