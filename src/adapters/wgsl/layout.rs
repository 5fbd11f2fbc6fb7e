//! The buffers of a case: their names, types and sizes, settled between declarations and shaders.

use std::sync::LazyLock;

use indexmap::IndexSet;
use num_integer::gcd;

use super::lowering::{Scale, path_within};
use crate::engine::signature::{Signature, Slot};
use crate::error::place::{Place, suggestion};
use crate::error::{Error, Result};
use crate::host::dtype::Dtype;
use crate::host::params::Params;
use crate::host::shape::element_count;
use crate::shader::reflect::Element;
use crate::spec::Spec;
use crate::spec::declaration::{Declaration, Role};

/// The offset alignment that every adapter accepts.
const ALIGNMENT: usize = 256;

pub(crate) struct BufferLayout<'a> {
    pub name: &'a str,
    /// The declaration of the buffer, or of the tensor whose gradient it holds.
    pub owner: &'a Declaration,
    pub is_gradient: bool,
    pub shape: Vec<usize>,
    pub dtype: Dtype,
    /// In bytes, with padding.
    pub size: usize,
    /// How each pass that uses it declares it.
    pub views: Vec<Element>,
    /// For a struct of settings that a pass writes: its variable, and what params fill it with.
    pub settings: Option<(String, Vec<u8>)>,
    /// Whether it holds other buffers' tensors, in a shader's layout.
    pub is_container: bool,
    /// The buffer in which the shaders find this one's tensor, if not here.
    pub container: Option<usize>,
    pub(super) scale: Option<Scale>,
}

/// What declares the buffers that no case does.
static BLANK: LazyLock<Declaration> = LazyLock::new(|| Declaration { role: Role::Scratch, ..Declaration::default() });
static ZEROED: LazyLock<Declaration> = LazyLock::new(|| Declaration { zeroed: true, ..BLANK.clone() });

impl<'a> BufferLayout<'a> {
    pub(super) fn new(name: &'a str, owner: &'a Declaration, shape: &[usize]) -> Self {
        Self {
            name,
            owner,
            is_gradient: false,
            shape: shape.into(),
            dtype: Dtype::F32,
            size: 0,
            views: Vec::new(),
            settings: None,
            is_container: false,
            container: None,
            scale: None,
        }
    }

    pub fn len(&self) -> usize {
        element_count(&self.shape)
    }

    pub fn can_be_bound(&self) -> bool {
        self.settings.is_none() && !(self.is_gradient && self.owner.is_terminal)
    }

    pub fn has_values(&self) -> bool {
        let role = self.owner.role;
        !self.is_gradient && (role == Role::Constant || (role == Role::Scratch && self.owner.init.is_some()))
    }

    /// Whether the forward finds values in it.
    pub fn is_given(&self) -> bool {
        self.has_values() || self.settings.is_some() || (!self.is_gradient && self.owner.role == Role::Input)
    }

    pub fn must_be_kept(&self) -> bool {
        matches!(self.owner.role, Role::Input | Role::Constant) && !self.is_gradient && !self.owner.in_place
    }

    /// Whether it starts as poison. An input's values and an output's cotangent are given.
    pub fn is_blank(&self) -> bool {
        self.is_gradient == (self.owner.role == Role::Input) && !self.has_values() && !self.owner.zeroed
    }

    /// The bytes from one replica to the next: whole elements for every view, with one to spare for
    /// accesses out of bounds.
    pub fn replica_stride(&self) -> usize {
        let strides = self.views.iter().map(|view| view.unit);
        let unit = strides.clone().fold(ALIGNMENT, |unit, stride| unit / gcd(unit, stride) * stride);
        (self.size + strides.max().unwrap_or(0)).next_multiple_of(unit)
    }

    fn settle_dtype(&mut self, owner_dtype: Option<Dtype>) -> Result<()> {
        let (name, place) = (self.name, &self.owner.place);
        let declared = if self.is_gradient { self.owner.grad_dtype } else { self.owner.dtype };
        let key = if self.is_gradient { "grad_dtype" } else { "dtype" };
        let floats: Vec<Dtype> =
            self.views.iter().filter_map(|view| view.dtype).filter(|dtype| dtype.is_float()).collect();
        let is_differentiated = self.owner.grad.is_some();
        if is_differentiated && self.views.iter().any(|view| view.dtype.is_none() && !view.is_narrow) {
            return Err(place.error(format!("`{name}` is differentiated, so its elements must be of one scalar type. Declare each field as a tensor of its own, with a name such as \"{name}.pos\"")));
        }
        if declared.or(owner_dtype).is_none()
            && !self.owner.raw
            && self.views.iter().any(|view| view.is_narrow)
            && floats.is_empty()
        {
            return Err(place.error(format!("`{name}` is made of 8-bit or 16-bit integers. Say with `{key}` which float its bits are, or give it as `u32` words")));
        }
        let has_values = self.owner.role == Role::Constant || self.owner.init.is_some();
        let is_unclear = |view: &Element| view.dtype.is_none() && !view.is_narrow && (has_values || view.has_gaps);
        if declared.is_none() && !self.owner.raw && self.views.iter().any(is_unclear) {
            return Err(place.error(format!("`{name}` mixes types, so the shader does not say what its words hold. Declare each field, with a name such as \"{name}.pos\"; or give it a `dtype`, and count any gaps in its `shape`")));
        }
        let in_shader =
            floats.first().copied().or(owner_dtype).or(self.views.first().map(|view| view.dtype.unwrap_or(Dtype::U32)));
        self.dtype = if self.owner.raw { Dtype::U32 } else { declared.or(in_shader).unwrap_or(Dtype::F32) };
        if let Some(other) = floats.iter().find(|&&other| other != self.dtype && !self.owner.raw) {
            return Err(place.error(format!("`{name}` is {} here, but a shader declares it as {other}", self.dtype)));
        }
        if is_differentiated && !self.dtype.is_float() {
            return Err(place.error(format!("`{name}` is differentiated, but holds {}. Say with `{key}` which float its bits are, or make it a constant", self.dtype)));
        }
        Ok(())
    }
}

/// A differentiated tensor and its gradient, as places in [`Layout::buffers`].
#[derive(Clone, Copy)]
pub(crate) struct Port<'a> {
    pub declaration: &'a Declaration,
    pub value: usize,
    pub gradient: usize,
}

pub(crate) struct Layout<'a> {
    pub buffers: Vec<BufferLayout<'a>>,
    pub inputs: Vec<Port<'a>>,
    pub outputs: Vec<Port<'a>>,
}

impl<'a> Layout<'a> {
    /// Names and shapes. Types and sizes wait for [`Self::settle`].
    pub fn declare(spec: &'a Spec, params: &Params) -> Result<Self> {
        let mut layout = Self { buffers: Vec::new(), inputs: Vec::new(), outputs: Vec::new() };
        for role in [Role::Input, Role::Constant, Role::Output, Role::Scratch] {
            for declaration in spec.with_role(role) {
                let shape = declaration.shape(params)?;
                let value = layout.add(&declaration.name, declaration, false, &shape)?;
                match (role, &declaration.grad) {
                    (Role::Input | Role::Output, Some(grad)) => {
                        let port = Port { declaration, value, gradient: layout.add(grad, declaration, true, &shape)? };
                        (if role == Role::Input { &mut layout.inputs } else { &mut layout.outputs }).push(port);
                    }
                    (Role::Input, None) => {
                        return Err(declaration.place.error(format!("the input `{}` needs `grad`, the buffer in which backward leaves its gradient; without one it is a constant", declaration.name)));
                    }
                    _ => {}
                }
            }
        }
        if layout.inputs.is_empty() || layout.outputs.is_empty() {
            return Err(spec.place.error("a case needs at least one input, and one output with a `grad`"));
        }
        Ok(layout)
    }

    /// Of an op whose shaders are not seen.
    pub fn plain(spec: &'a Spec, params: &Params) -> Result<Self> {
        let mut layout = Self::declare(spec, params)?;
        layout.settle().map(|()| layout)
    }

    fn add(&mut self, name: &'a str, owner: &'a Declaration, is_gradient: bool, shape: &[usize]) -> Result<usize> {
        let Some(known) = self.find(name) else {
            self.buffers.push(BufferLayout { is_gradient, ..BufferLayout::new(name, owner, shape) });
            return Ok(self.buffers.len() - 1);
        };
        // An op may work in place: its output in an input's buffer, a gradient in a cotangent's.
        let first = &self.buffers[known];
        let in_place = first.owner.role == Role::Input
            && owner.role == Role::Output
            && first.is_gradient == is_gradient
            && (is_gradient || first.owner.in_place);
        if !in_place || self.outputs.iter().any(|port| port.gradient == known) {
            return Err(owner.place.error(format!("two buffers are called `{name}`")));
        } else if first.len() != element_count(shape) {
            return Err(owner
                .place
                .error(format!("`{name}` is shared by shapes {:?} and {shape:?}, which differ in size", first.shape)));
        }
        Ok(known)
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.buffers.iter().position(|buffer| buffer.name == name)
    }

    /// The container for a variable that is bound to `name`, if the case declares fields of that name.
    pub fn container(&mut self, name: &str) -> Option<usize> {
        let field = self.buffers.iter().find(|buffer| path_within(buffer.name, name).is_some())?.name;
        Some(self.add_container(&field[..name.len()], false))
    }

    /// Gives a container what params put beside its fields.
    pub fn start_with(&mut self, container: usize, bytes: Vec<u8>) -> Result<()> {
        let buffer = &mut self.buffers[container];
        if buffer.settings.as_ref().is_some_and(|(_, known)| *known != bytes) {
            return Err(Error::case(format!(
                "`{}` holds tensors, so its other fields must get the same params in every pass",
                buffer.name
            )));
        }
        (buffer.owner, buffer.size, buffer.settings) = (&ZEROED, bytes.len(), Some((String::new(), bytes)));
        Ok(())
    }

    /// The lowering gives it a size.
    pub fn add_container(&mut self, name: &'a str, is_zeroed: bool) -> usize {
        self.buffers.push(BufferLayout {
            is_container: true,
            ..BufferLayout::new(name, if is_zeroed { &ZEROED } else { &BLANK }, &[])
        });
        self.buffers.len() - 1
    }

    /// The two buffers of these names, if they can be one.
    pub fn joinable(&self, names: &[String; 2], place: &Place) -> Result<[usize; 2]> {
        let find = |name: &String| {
            let known = suggestion(name, self.buffers.iter().map(|buffer| buffer.name));
            self.find(name)
                .ok_or_else(|| place.error(format!("`may_alias` names `{name}`, which is no buffer. {known}")))
        };
        let pair = [find(&names[0])?, find(&names[1])?];
        let [a, b] = pair.map(|buffer| &self.buffers[buffer]);
        let clash = if pair[0] == pair[1] {
            "are the same buffer already"
        } else if [a, b]
            .iter()
            .any(|buffer| buffer.is_container || buffer.container.is_some() || buffer.scale.is_some())
        {
            "are not both plain arrays without gaps or a scale"
        } else if a.is_given() && b.is_given() {
            "are both given to the forward"
        } else if a.is_gradient && b.is_gradient && a.owner.role == b.owner.role {
            "both hold a gradient at the same time"
        } else {
            return Ok(pair);
        };
        Err(place.error(format!("`{}` and `{}` {clash}, so they cannot be joined", a.name, b.name)))
    }

    /// The buffer of a struct that params fill, from the first pass that writes it. It is then state like any
    /// scratch: restored for each run, and seen by later passes that start it alike.
    pub fn settings(&mut self, variable: &str, bytes: &[u8], is_written: bool, view: Element) -> Option<usize> {
        let settings = Some((variable.to_owned(), bytes.to_vec()));
        let known = self.buffers.iter().position(|buffer| buffer.settings == settings);
        if known.is_none() && is_written {
            let blank = BufferLayout::new("the settings", &ZEROED, &[bytes.len() / 4]);
            self.buffers.push(BufferLayout { dtype: Dtype::U32, size: bytes.len(), settings, ..blank });
        }
        let buffer = known.or(is_written.then(|| self.buffers.len() - 1))?;
        self.buffers[buffer].views.push(view);
        Some(buffer)
    }

    /// Decides types and sizes, once every pass has added its views.
    pub fn settle(&mut self) -> Result<()> {
        for at in 0..self.buffers.len() {
            if self.buffers[at].settings.is_some() || self.buffers[at].is_container {
                continue;
            }
            let owner = self.find(&self.buffers[at].owner.name).filter(|_| self.buffers[at].is_gradient);
            let is_fixed_point = self.buffers[at].scale.is_some_and(|scale| scale.is_fixed_point);
            let owner_dtype = owner.map(|owner| if is_fixed_point { Dtype::F32 } else { self.buffers[owner].dtype });
            let buffer = &mut self.buffers[at];
            buffer.settle_dtype(owner_dtype)?;
            let is_given_raw = buffer.owner.raw && buffer.has_values();
            let bytes = if is_given_raw { buffer.owner.raw_bytes()?.len() } else { buffer.len() * buffer.dtype.size() };
            if is_given_raw {
                buffer.shape = vec![bytes.div_ceil(4).max(1)];
            }
            let whole = || buffer.views.iter().filter(|view| !view.is_windowed);
            let is_short = |view: &&Element| view.stride.is_none() && view.fixed.next_multiple_of(4) < bytes;
            if let Some(view) = whole().find(is_short).filter(|_| !buffer.owner.raw) {
                return Err(buffer
                    .owner
                    .place
                    .error(format!("`{}` has {bytes} bytes, but a shader declares only {}", buffer.name, view.fixed)));
            }
            buffer.size = whole().map(|view| view.padded(bytes)).fold(bytes.max(1), usize::max).next_multiple_of(4);
        }
        Ok(())
    }

    pub fn signature(&self) -> Signature {
        let slot = |port: &Port| {
            let (value, gradient) = (&self.buffers[port.value], &self.buffers[port.gradient]);
            Slot {
                name: value.name.into(),
                shape: value.shape.clone(),
                dtype: value.dtype,
                grad_name: gradient.name.into(),
                grad_dtype: gradient.dtype,
                grad_step: gradient.scale.map_or(0.0, |scale| scale.step(gradient.dtype)),
            }
        };
        let blanks: IndexSet<&str> =
            self.buffers.iter().filter(|buffer| buffer.is_blank()).map(|buffer| buffer.name).collect();
        Signature {
            inputs: self.inputs.iter().map(slot).collect(),
            outputs: self.outputs.iter().map(slot).collect(),
            constants: Vec::new(),
            restores_inputs: true,
            launches: 0,
            is_widened: false,
            arithmetic: None,
            blanks: blanks.into_iter().map(Into::into).collect(),
            zeroing_advice: "Write every element; or, if a buffer is meant to start at zero, say `zeroed = true` on it (for a gradient, on its input)",
        }
    }
}

impl Layout<'_> {
    pub fn has_f64(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.dtype == Dtype::F64)
    }

    /// Whether backward must leave the cotangent of `output` as it is.
    pub fn keeps_cotangent(&self, output: &Port) -> bool {
        !output.declaration.in_place && !self.inputs.iter().any(|input| input.gradient == output.gradient)
    }
}
