//! One op under one job. It holds no state that a stage could leave behind for the next: every run names its point.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};

use super::budget::Budget;
use super::executor::{Buffer, Executor, Pair, Stack};
use super::host_executor::HostExecutor;
use super::job::Job;
use super::known::Known;
use super::op::{Backward, Fill, Forward, Gradient, Guard, Moved, Op, Point, Request, Variant};
use super::shadows::Shadowing;
use super::signature::{Signature, Slot};
use super::tensor::Tensor;
use super::ticket::{Shared, Ticket};
use crate::engine::ticket;
use crate::error::{Error, Result};
use crate::host::batch::Comparison;
use crate::host::dtype::{Dtype, binade};
use crate::host::lanes::Lanes;
use crate::host::thresholds::Thresholds;
use crate::host::values::Values;
use crate::host::weights::Weights;
use crate::spec::settings::{Arithmetic, Settings};

/// The forward at a point, on poison.
pub(crate) struct Base {
    pub outputs: Vec<Buffer>,
    /// What it had to leave alone.
    pub guards: Vec<Guard>,
    /// What each output is like.
    pub comparisons: Shared<Vec<Comparison>>,
}

/// A sum of multiples of at most two weight vectors, by their numbers.
pub(crate) type Mix = [(usize, f64)];

/// With the point that it belongs to.
type KeptBase = (Weak<[Tensor]>, Rc<Base>);

pub(crate) struct Case<'a> {
    pub op: Op<'a>,
    pub job: &'a Job<'a>,
    pub signature: Rc<Signature>,
    pub settings: &'a Settings,
    pub weights: &'a Weights,
    pub budget: Rc<Budget>,
    /// The spread of each input's drawn values.
    pub scales: Rc<[f64]>,
    /// Weights that no recipe makes: by quad, then by output.
    pub tables: Rc<[Vec<Option<Buffer>>]>,
    /// Where probes are made and reduced, if not where the op runs.
    host: Option<Rc<HostExecutor>>,
    /// The one output that counts, if not all do. `signature` and all runs then have it alone.
    only: Option<usize>,
    /// Each is made once, and kept as long as its point is.
    bases: RefCell<Vec<KeptBase>>,
    /// By weight and output.
    cotangents: RefCell<HashMap<(usize, usize), Tensor>>,
}

impl<'a> Case<'a> {
    pub fn new(op: Op<'a>, job: &'a Job<'a>) -> Result<Self> {
        let (own, arithmetic) = (op.runs().executor(), job.settings.precision.map(Arithmetic::like));
        let signature = Rc::new(Signature { arithmetic, ..op.runs().signature().clone() });
        let host = job.is_via_host.then(|| Rc::new(HostExecutor { meter: own.meter().clone() }));
        let executor = host.as_deref().map_or(own, |host| host);
        check_sizes(&signature, executor.largest_buffer())?;
        let table = |quad, (output, slot): (usize, &Slot)| {
            Some(executor.upload(bytemuck::cast_slice(&job.weights.table(quad, output, slot.len())?)))
        };
        let of_quad = |quad| signature.outputs.iter().enumerate().map(|output| table(quad, output)).collect();
        let tables = (0..job.weights.quads()).map(of_quad).collect();
        Ok(Self {
            op,
            job,
            settings: job.settings,
            weights: &job.weights,
            budget: Budget::new(job.settings, own.meter(), &signature).into(),
            scales: job.drawn[..job.point.len()].iter().map(Known::scale).collect(),
            tables,
            signature,
            host,
            only: None,
            bases: RefCell::default(),
            cotangents: RefCell::default(),
        })
    }

    /// The same case and budget, with another form of the op and only so many of its outputs.
    pub fn variation<'b>(&'b self, op: Op<'b>, only: Option<usize>) -> Case<'b> {
        let mut signature = Signature { arithmetic: self.signature.arithmetic, ..op.runs().signature().clone() };
        signature.outputs = counted(only, signature.outputs);
        Case {
            op,
            only,
            signature: signature.into(),
            job: self.job,
            settings: self.settings,
            weights: self.weights,
            budget: self.budget.clone(),
            scales: self.scales.clone(),
            tables: self.tables.clone(),
            host: self.host.clone(),
            bases: RefCell::default(),
            cotangents: RefCell::default(),
        }
    }

    pub fn only(&self) -> Option<usize> {
        self.only
    }

    /// Where probes are made and reduced.
    pub fn executor(&self) -> &dyn Executor {
        self.host.as_deref().map_or(self.op.runs().executor(), |host| host)
    }

    pub fn thresholds(&self, input: usize) -> Thresholds {
        self.settings.thresholds(self.signature.precision(input))
    }

    /// All of an input as one lane.
    pub fn whole_lanes(&self, input: usize) -> Lanes {
        Lanes::single(self.signature.inputs[input].len(), &self.signature.output_lens())
    }

    /// `None` for an op whose code cannot be rewritten at all. The error says why this one has no tangents.
    pub fn shadowing(&self) -> Option<std::result::Result<&'a dyn Shadowing, String>> {
        let shadowing = self.op.program()?.shadowing();
        Some(if self.host.is_some() {
            shadowing.and(Err("its tensors are probed on the host".into()))
        } else {
            shadowing
        })
    }

    /// Some bytes of a buffer of the op, where the probes are reduced.
    fn received(&self, buffer: Buffer, size: usize) -> Result<Buffer> {
        let Some(host) = &self.host else { return Ok(buffer) };
        Ok(host.upload(&self.op.runs().executor().download(&buffer, size).wait()?))
    }

    /// Those that count, from all of the op's outputs.
    pub fn received_outputs(&self, outputs: Vec<Buffer>) -> Result<Vec<Buffer>> {
        let outputs = counted(self.only, outputs).into_iter().zip(&self.signature.outputs);
        outputs.map(|(buffer, slot)| self.received(buffer, slot.dtype.padded_size(slot.len()))).collect()
    }

    fn received_guards(&self, mut guards: Vec<Guard>) -> Result<Vec<Guard>> {
        for Guard { pair: Pair { subject, reference }, .. } in &mut guards {
            *reference = self.received(reference.clone(), subject.size())?;
            subject.buffer = self.received(subject.buffer.clone(), subject.size())?;
        }
        Ok(guards)
    }

    pub fn forward(&self, point: &Point, fill: Fill) -> Result<Forward> {
        self.budget.count(1, 0);
        let Forward { outputs, guards } = self.op.runs().forward(point, fill)?;
        Ok(Forward { outputs: self.received_outputs(outputs)?, guards: self.received_guards(guards)? })
    }

    pub fn base(&self, point: &Point) -> Result<Rc<Base>> {
        let mut bases = self.bases.borrow_mut();
        bases.retain(|(known, _)| known.strong_count() > 0);
        if let Some((_, base)) = bases.iter().find(|(known, _)| known.ptr_eq(&Rc::downgrade(point))) {
            return Ok(base.clone());
        }
        let Forward { outputs, guards } = self.forward(point, Fill::Poison)?;
        let base = Rc::new(Base { comparisons: self.compare(&outputs, &outputs).shared(), outputs, guards });
        bases.push((Rc::downgrade(point), base.clone()));
        Ok(base)
    }

    pub fn forward_replicas(&self, point: &Point, moved: Moved) -> Result<Vec<Stack>> {
        self.budget.announce(self.executor(), moved.count)?;
        let size = |stack: &Stack| stack.dtype.padded_size(stack.stride * moved.count);
        let mut stack = moved.stack.clone();
        if self.host.is_some() {
            stack.buffer = self.op.runs().executor().upload(&moved.stack.buffer.bytes().borrow()[..size(&stack)]);
        }
        let outputs = counted(self.only, self.op.runs().forward_replicas(point, Moved { stack: &stack, ..moved })?);
        outputs
            .into_iter()
            .map(|output| Ok(Stack { buffer: self.received(output.buffer.clone(), size(&output))?, ..output }))
            .collect()
    }

    /// Each output against its reference.
    pub fn compare(&self, outputs: &[Buffer], references: &[Buffer]) -> Ticket<Vec<Comparison>> {
        let compare = |((slot, own), other): ((&Slot, &Buffer), &Buffer)| {
            self.executor().compare(&Pair {
                subject: Stack::single(own.clone(), slot.dtype, slot.len()),
                reference: other.clone(),
            })
        };
        ticket::all(self.signature.outputs.iter().zip(outputs).zip(references).map(compare))
    }

    pub fn outputs(&self, point: &Point) -> Result<Vec<Tensor>> {
        let hold = |(buffer, slot): (&Buffer, &Slot)| {
            self.executor().hold(Stack::single(buffer.clone(), slot.dtype, slot.len()))
        };
        Ok(self.base(point)?.outputs.iter().zip(&self.signature.outputs).map(hold).collect())
    }

    fn cotangent(&self, mix: &Mix, output: usize) -> Result<Tensor> {
        let mix = if self.only.is_none_or(|only| only == output) { mix } else { &[] };
        let key = if let [(weight, 1.0)] = *mix { Some((weight, output)) } else { None };
        if let Some(known) = key.and_then(|key| self.cotangents.borrow().get(&key).cloned()) {
            return Ok(known);
        }
        let slot = &self.op.runs().signature().outputs[output];
        let (dtype, len) = (slot.grad_dtype, slot.len());
        let ingredients: Option<Vec<_>> =
            mix.iter().map(|&(weight, factor)| self.weights.ingredient(weight, output, factor)).collect();
        let cotangent = match ingredients {
            Some(ingredients) => self.executor().cotangent(dtype, len, &ingredients),
            None => {
                let terms: Vec<_> =
                    mix.iter().map(|&(weight, factor)| (self.weights.entries(weight, output), factor)).collect();
                let entry = |index| terms.iter().fold(0.0, |sum, (entry, factor)| sum + factor * entry(index));
                self.executor().assemble(dtype, len, &mut [Ok(Values::from_fn(dtype, len, entry))].into_iter())?
            }
        };
        self.cotangents.borrow_mut().extend(key.map(|key| (key, cotangent.clone())));
        Ok(cotangent)
    }

    /// One for each of the op's outputs.
    pub fn cotangents(&self, mix: &Mix) -> Result<Vec<Tensor>> {
        (0..self.op.runs().signature().outputs.len()).map(|output| self.cotangent(mix, output)).collect()
    }

    /// Only a graph has other variants than the plain one.
    pub fn backward(&self, point: &Point, request: Request, variant: Variant) -> Result<Backward> {
        self.budget.count(0, 1);
        let Backward { gradients, tracked_outputs, guards } = match self.op {
            Op::Graph(graph) => graph.backward_as(point, request, variant)?,
            other => other.runs().backward(point, request)?,
        };
        let tracked_outputs = tracked_outputs.map(|outputs| self.received_outputs(outputs)).transpose()?;
        Ok(Backward { gradients, tracked_outputs, guards: self.received_guards(guards)? })
    }

    /// Each input's gradient. Zeros stand in where backward gives none of the right shape.
    pub fn gradients_under(&self, point: &Point, request: Request) -> Result<Vec<Tensor>> {
        Ok(self.or_zeros(self.backward(point, request, Variant::Plain)?.gradients))
    }

    pub fn gradients(&self, point: &Point, mix: &Mix, fill: Fill) -> Result<Vec<Tensor>> {
        self.gradients_under(point, Request::new(&self.cotangents(mix)?, fill))
    }

    pub fn or_zeros(&self, gradients: Vec<Gradient>) -> Vec<Tensor> {
        let or_zeros = |(gradient, slot): (Gradient, &Slot)| {
            gradient.found().unwrap_or_else(|| self.executor().zeros(slot.grad_dtype, slot.len()))
        };
        gradients.into_iter().zip(&self.signature.inputs).map(or_zeros).collect()
    }
}

/// Of something that each of the op's outputs has, that of those which count.
fn counted<T>(only: Option<usize>, mut all: Vec<T>) -> Vec<T> {
    only.map(|output| vec![all.swap_remove(output)]).unwrap_or(all)
}

/// The least and the largest size of cotangent that backward is given, as powers of two.
pub(crate) fn cotangent_range(settings: &Settings, signature: &Signature) -> [f64; 2] {
    // f16 has so few exponents that backward's own terms need most of them.
    let is_narrow = signature
        .inputs
        .iter()
        .chain(&signature.outputs)
        .any(|slot| [slot.dtype, slot.grad_dtype].contains(&Dtype::F16));
    let [low, high] = settings.cotangent_range.unwrap_or(if is_narrow { [1e-2, 16.0] } else { [1e-5, 1e3] });
    [(2.0 * binade(low.next_down())).min(binade(high)), binade(high)]
}

fn check_sizes(signature: &Signature, largest: usize) -> Result<()> {
    // Each output's noise is kept as f32, whatever its own type.
    let outputs = signature.outputs.iter().map(|slot| (slot, slot.dtype.size().max(4)));
    let sizes = signature.inputs.iter().map(|slot| (slot, slot.dtype.size())).chain(outputs);
    match sizes.map(|(slot, size)| (slot, size * slot.len())).find(|(_, size)| *size > largest) {
        Some((slot, size)) => Err(Error::limit(format!(
            "`{}` needs a buffer of {size} bytes, but the adapter's max_storage_buffer_binding_size is {largest}",
            slot.name
        ))),
        None => Ok(()),
    }
}
