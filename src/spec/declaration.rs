//! The tensors of a case, as a builder or a case file declares them.

use std::path::PathBuf;
use std::sync::Arc;

use super::expr::Expr;
use super::init::Init;
use super::loss::Loss;
use super::tensor_file;
use crate::error::place::Place;
use crate::error::{Error, Result};
use crate::host::dtype::Dtype;
use crate::host::limits;
use crate::host::params::Params;
use crate::host::shape::element_count;
use crate::host::values::Values;

/// The most elements that the host draws before it hands them on.
const PART: usize = 1 << 18;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    Input,
    Constant,
    Output,
    Scratch,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Expectation {
    /// A known bug, with the reason.
    Fault(String),
    Zero,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Declaration {
    pub name: String,
    pub role: Role,
    pub shape: Vec<Expr>,
    pub init: Option<Init>,
    pub dtype: Option<Dtype>,
    /// Whether it is bytes of no type, which a pass may declare as it likes.
    pub raw: bool,
    pub grad: Option<String>,
    pub grad_dtype: Option<Dtype>,
    /// What backward multiplies this input's gradient by.
    pub grad_scale: Option<Expr>,
    /// What backward differentiates in place of this output, which is then terminal.
    pub loss: Option<Loss>,
    /// Whether backward reads no cotangent for this output, and means ones.
    pub is_terminal: bool,
    pub zeroed: bool,
    /// Whether backward must add to what its gradient holds. It is then `zeroed` too.
    pub accumulates: bool,
    /// The findings that an expected fault excuses, besides a wrong gradient.
    pub excused_kinds: Vec<String>,
    pub in_place: bool,
    pub expect: Option<Expectation>,
    pub place: Place,
    pub init_place: Option<Place>,
}

impl Declaration {
    /// The cotangent's buffer gets a name that no shader can bind.
    #[must_use]
    pub fn terminal(self) -> Self {
        Self { grad: Some(format!("the cotangent of {}", self.name)), is_terminal: true, ..self }
    }

    pub fn shape(&self, params: &Params) -> Result<Vec<usize>> {
        if self.raw && !matches!(self.role, Role::Constant | Role::Scratch) {
            return Err(self.place.error(format!("`{}` is raw, which only a constant or scratch can be", self.name)));
        }
        let shape: Vec<usize> = self.shape.iter().map(|size| size.count(params)).collect::<Result<_>>()?;
        let len = shape.iter().fold(1_usize, |len, &size| len.saturating_mul(size));
        if shape.len() > limits::RANK || len > limits::ELEMENTS {
            let message = format!(
                "`{}` has shape {shape:?}; the limits are {} elements and {} axes",
                self.name,
                limits::ELEMENTS,
                limits::RANK
            );
            return Err(self.place.locate(Error::limit(message)));
        }
        self.init.iter().try_for_each(|init| init.bounds(params).map(drop)).map_err(|error| self.at_init(error))?;
        Ok(shape)
    }

    /// The names in its `grad_scale` and its `loss`.
    pub fn names_in_conventions(&self) -> impl Iterator<Item = &str> {
        self.grad_scale.iter().flat_map(Expr::names).chain(self.loss.iter().flat_map(Loss::names))
    }

    fn at_init(&self, error: Error) -> Error {
        self.init_place.as_ref().unwrap_or(&self.place).locate(error)
    }

    /// Its values, a part at a time.
    pub fn parts(&self, dtype: Dtype, params: &Params, seed: u64) -> Result<impl Iterator<Item = Result<Values>>> {
        let shape = self.shape(params)?;
        let len = element_count(&shape);
        let mut next = self
            .init
            .clone()
            .unwrap_or_default()
            .stream(&self.name, &shape, dtype, params, seed)
            .map_err(|error| self.at_init(error))?;
        let part = move |start: usize| {
            let mut values = Values::zeros(dtype, PART.min(len - start));
            for at in 0..values.len() {
                let value = next();
                values.set(at, value);
                self.admit(dtype, start + at, value, values.get(at))?;
            }
            Ok(values)
        };
        Ok((0..len).step_by(PART).map(part))
    }

    /// Refuses a value that storing changes by more than rounding. A constant may be infinite, as an attention mask is.
    #[inline]
    fn admit(&self, dtype: Dtype, index: usize, value: f64, kept: f64) -> Result<()> {
        let message = if if dtype.is_float() { kept.is_finite() != value.is_finite() } else { kept != value } {
            let file = if let Some(Init::File { path, .. }) = &self.init {
                format!("{}: ", path.display())
            } else {
                String::new()
            };
            format!("{file}{dtype} cannot hold the value {value:?} at flat index {index}")
        } else if self.role == Role::Input && !kept.is_finite() {
            format!("the input `{}` is {kept} at flat index {index}; inputs must be finite", self.name)
        } else {
            return Ok(());
        };
        Err(self.at_init(Error::case(message)))
    }

    pub fn raw_bytes(&self) -> Result<Arc<[u8]>> {
        match &self.init {
            Some(Init::File { path, .. }) => {
                tensor_file::read_bytes(path).map(Arc::from).map_err(|error| self.at_init(error))
            }
            Some(Init::Bytes(bytes)) => Ok(bytes.clone()),
            _ => Err(self.place.error(format!("`{}` is raw, so its `init` must be a file", self.name))),
        }
    }
}

/// A tensor that the op reads: its shape, and how its values are made.
///
/// ```
/// use gradprobe::{Dtype, Input};
///
/// let x = Input::normal([64, 33]).named("x");
/// let gain = Input::uniform(["cols"], 0.5, 1.5).named("gain").dtype(Dtype::F16);
/// let labels = Input::integers(["rows"], 0, "classes").named("labels");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Input(pub(crate) Declaration);

pub(crate) fn expressions(list: impl IntoIterator<Item = impl Into<Expr>>) -> Vec<Expr> {
    list.into_iter().map(Into::into).collect()
}

impl Input {
    fn new(shape: impl IntoIterator<Item = impl Into<Expr>>, init: Init) -> Self {
        Self(Declaration { shape: expressions(shape), init: Some(init), ..Declaration::default() })
    }

    /// Standard normal values.
    pub fn normal(shape: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        Self::new(shape, Init::default())
    }

    /// Normal values with a mean and a standard deviation.
    pub fn normal_with(
        shape: impl IntoIterator<Item = impl Into<Expr>>,
        mean: impl Into<Expr>,
        sd: impl Into<Expr>,
    ) -> Self {
        Self::new(shape, Init::Normal([mean.into(), sd.into()]))
    }

    /// Uniform values from `low` up to `high`.
    pub fn uniform(
        shape: impl IntoIterator<Item = impl Into<Expr>>,
        low: impl Into<Expr>,
        high: impl Into<Expr>,
    ) -> Self {
        Self::new(shape, Init::Uniform([low.into(), high.into()]))
    }

    /// Positive values spread evenly over the decades from `low` to `high`.
    pub fn log_uniform(
        shape: impl IntoIterator<Item = impl Into<Expr>>,
        low: impl Into<Expr>,
        high: impl Into<Expr>,
    ) -> Self {
        Self::new(shape, Init::LogUniform([low.into(), high.into()]))
    }

    /// Whole numbers from `low` to `high`, which is excluded.
    pub fn integers(
        shape: impl IntoIterator<Item = impl Into<Expr>>,
        low: impl Into<Expr>,
        high: impl Into<Expr>,
    ) -> Self {
        Self::new(shape, Init::Integers([low.into(), high.into()]))
    }

    /// Each whole number from zero up once, in random order.
    pub fn permutation(shape: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        Self::new(shape, Init::Permutation)
    }

    /// Sorted whole numbers from 0 to `total`, as the offsets of packed sequences are.
    pub fn offsets(shape: impl IntoIterator<Item = impl Into<Expr>>, total: impl Into<Expr>) -> Self {
        Self::new(shape, Init::Offsets([0.into(), total.into()]))
    }

    /// These values, flat and row-major.
    pub fn values(
        shape: impl IntoIterator<Item = impl Into<Expr>>,
        values: impl IntoIterator<Item = impl Into<f64>>,
    ) -> Self {
        Self::new(shape, Init::Values(values.into_iter().map(Into::into).collect()))
    }

    /// The tensor in a `.npy` file, or the one called `key` in a `.safetensors` file.
    pub fn file(shape: impl IntoIterator<Item = impl Into<Expr>>, path: impl Into<PathBuf>, key: Option<&str>) -> Self {
        Self::new(shape, Init::File { path: path.into(), key: key.map(Into::into) })
    }

    /// A file's bytes as they are, for a WGSL constant whose layout no element type describes.
    pub fn raw(path: impl Into<PathBuf>) -> Self {
        Self(Declaration { raw: true, ..Self::file([0; 0], path, None).0 })
    }

    /// As [`raw`](Self::raw), with bytes that are in memory.
    pub fn bytes(bytes: impl Into<Arc<[u8]>>) -> Self {
        Self(Declaration { raw: true, ..Self::new([0; 0], Init::Bytes(bytes.into())).0 })
    }

    /// Its name in reports, and for WGSL the shader variable that it binds to, or a field such as `splats.pos`.
    /// Unnamed inputs are
    /// `x`, then `x1`, `x2` and so on.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.0.name = name.into();
        self
    }

    /// Its element type, where that is not the shader's own, or not `f32`.
    pub fn dtype(mut self, dtype: Dtype) -> Self {
        self.0.dtype = Some(dtype);
        self
    }

    /// The buffer in which a WGSL backward leaves this input's gradient.
    pub fn grad(mut self, buffer: impl Into<String>) -> Self {
        self.0.grad = Some(buffer.into());
        self
    }

    /// The gradient buffer's element type, where it differs from the input's.
    pub fn grad_dtype(mut self, dtype: Dtype) -> Self {
        self.0.grad_dtype = Some(dtype);
        self
    }

    /// A shader's backward stores the gradient times this, such as `"1 / n"`. In a buffer of integers that is fixed point.
    pub fn grad_scale(mut self, factor: impl Into<Expr>) -> Self {
        self.0.grad_scale = Some(factor.into());
        self
    }

    /// Backward adds into the gradient buffer, which must therefore start at zero.
    pub fn zeroed(mut self) -> Self {
        self.0.zeroed = true;
        self
    }

    /// Backward must add to what its gradient buffer holds, which is then also started from other values than zero.
    pub fn accumulates(mut self) -> Self {
        self.0.accumulates = true;
        self.zeroed()
    }

    /// The kernel may overwrite this input.
    pub fn in_place(mut self) -> Self {
        self.0.in_place = true;
        self
    }

    /// A known bug: the check is ok while this input's gradient is wrong, and a fault once it is right.
    pub fn expect_fault(mut self, reason: impl Into<String>) -> Self {
        self.0.expect = Some(Expectation::Fault(reason.into()));
        self
    }

    /// The kinds of finding, such as `"race"`, that [`expect_fault`](Self::expect_fault) excuses besides a wrong gradient.
    pub fn kinds(mut self, kinds: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.excused_kinds = kinds.into_iter().map(Into::into).collect();
        self
    }

    /// The outputs do not depend on this input, so that abstaining on it is right.
    pub fn expect_zero(mut self) -> Self {
        self.0.expect = Some(Expectation::Zero);
        self
    }
}

/// A buffer that a kernel writes: an output, or scratch.
#[derive(Debug, Clone)]
#[must_use]
pub struct Buffer(pub(crate) Declaration);

impl Buffer {
    /// A buffer that holds poison until the forward writes it.
    pub fn new(name: impl Into<String>, shape: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        Self(Declaration { name: name.into(), shape: expressions(shape), ..Declaration::default() })
    }

    /// Scratch of this many 32-bit words of no type, which each pass may declare as it likes.
    pub fn raw(name: impl Into<String>, words: impl Into<Expr>) -> Self {
        Self(Declaration { raw: true, ..Self::new(name, [words]).0 })
    }

    /// The buffer from which a WGSL backward reads this output's cotangent. Without one, a WGSL output
    /// is not differentiated.
    pub fn grad(self, buffer: impl Into<String>) -> Self {
        Input(Declaration { is_terminal: false, loss: None, ..self.0 }).grad(buffer).into()
    }

    /// A terminal loss, in place of [`grad`](Self::grad): backward reads no cotangent, and means 1.
    pub fn cotangent_one(self) -> Self {
        Self(self.0.terminal())
    }

    /// The loss that only a shader's backward knows, in place of [`grad`](Self::grad): the sum of this WGSL expression
    /// over the output's elements. It names buffers of the same shape, and params.
    pub fn loss(self, expression: impl Into<String>) -> Self {
        Self(Declaration { loss: Some(Loss { text: expression.into(), place: Place::default() }), ..self.0.terminal() })
    }

    /// Its element type, where that is not the shader's own, or not `f32`.
    pub fn dtype(self, dtype: Dtype) -> Self {
        Input(self.0).dtype(dtype).into()
    }

    /// The cotangent's element type, where it differs from the output's.
    pub fn grad_dtype(self, dtype: Dtype) -> Self {
        Input(self.0).grad_dtype(dtype).into()
    }

    /// The forward adds into it, so it must start at zero.
    pub fn zeroed(self) -> Self {
        Input(self.0).zeroed().into()
    }

    /// Backward may overwrite this output's cotangent.
    pub fn in_place(self) -> Self {
        Input(self.0).in_place().into()
    }
}

/// Scratch that starts with values: state that the kernel updates.
impl From<Input> for Buffer {
    fn from(input: Input) -> Self {
        Self(input.0)
    }
}
