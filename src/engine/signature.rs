//! The tensors that an op takes and gives.

use crate::host::dtype::Dtype;
use crate::host::shape::element_count;

/// Up to this many elements, a run costs little more than launching it.
const SMALL_WORK: usize = 1 << 16;

/// An op of more launches, as a module is, costs what they do however small its tensors are: about so many elements each.
const MANY_LAUNCHES: usize = 32;
const WORK_A_LAUNCH: usize = 1 << 11;

/// A differentiated input or output.
#[derive(Debug, Clone)]
pub(crate) struct Slot {
    pub name: String,
    pub shape: Vec<usize>,
    pub dtype: Dtype,
    pub grad_name: String,
    pub grad_dtype: Dtype,
    /// The distance between the values that a gradient in fixed point can take. Otherwise 0.
    pub grad_step: f64,
}

impl Slot {
    /// A slot whose gradient has no name or type of its own.
    pub fn plain(name: &str, shape: &[usize], dtype: Dtype) -> Self {
        Self {
            name: name.into(),
            shape: shape.into(),
            dtype,
            grad_name: format!("grad({name})"),
            grad_dtype: dtype,
            grad_step: 0.0,
        }
    }

    pub fn len(&self) -> usize {
        element_count(&self.shape)
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Signature {
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// The constants that a point may move.
    pub constants: Vec<Slot>,
    /// The buffers that a run is meant to write before it reads them, where the op can name those.
    pub blanks: Vec<String>,
    /// Whether the forward runs in f32, in place of the half precision that the gradients keep.
    pub is_widened: bool,
    /// A type as coarse as the arithmetic that the user declared. The case sets it.
    pub arithmetic: Option<Dtype>,
    /// Whether a forward that overwrites its inputs can still be probed.
    pub restores_inputs: bool,
    /// How many kernels forward and backward launch, if that can be seen.
    pub launches: usize,
    /// What to tell a user whose kernel reads memory that it never wrote.
    pub zeroing_advice: &'static str,
}

impl Signature {
    /// What one run costs, in elements.
    pub fn work(&self) -> usize {
        let launching = if self.launches > MANY_LAUNCHES { self.launches * WORK_A_LAUNCH } else { 0 };
        launching + self.inputs.iter().chain(&self.outputs).map(Slot::len).sum::<usize>()
    }

    /// Whether a run costs little more than launching it.
    pub fn is_small(&self) -> bool {
        self.work() <= SMALL_WORK
    }

    pub fn output_lens(&self) -> Vec<usize> {
        self.outputs.iter().map(Slot::len).collect()
    }

    /// The type whose rounding a difference must expect in a tensor.
    fn rounding(&self, slot: &Slot) -> Dtype {
        if self.is_widened { slot.dtype } else { slot.dtype.coarser(slot.grad_dtype) }
    }

    pub fn output_precision(&self) -> Dtype {
        self.outputs.iter().map(|slot| self.rounding(slot)).chain(self.arithmetic).fold(Dtype::F64, Dtype::coarser)
    }

    /// The type that decides an input's steps.
    pub fn forward_precision(&self, input: usize) -> Dtype {
        self.output_precision().coarser(self.rounding(&self.inputs[input]))
    }

    /// The coarsest type between an input and the outputs, on the way there or back.
    pub fn precision(&self, input: usize) -> Dtype {
        let slots = self.outputs.iter().chain([&self.inputs[input]]);
        slots.fold(self.arithmetic.unwrap_or(Dtype::F64), |coarsest, slot| {
            coarsest.coarser(slot.dtype).coarser(slot.grad_dtype)
        })
    }
}
