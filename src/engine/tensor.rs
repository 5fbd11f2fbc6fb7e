//! An input, a cotangent or a gradient. A large one stays on the device.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::executor::{Buffer, Stack};
use super::known::{Digest, Known};
use super::ticket::{Shared, Ticket};
use crate::engine::ticket;
use crate::error::Result;
use crate::host::batch::Probe;
use crate::host::blend::Blend;
use crate::host::digest::{BINS, Contrast, Likeness, Motion, Prediction, Summary};
use crate::host::dtype::Dtype;
use crate::host::lanes::Order;
use crate::host::twins;
use crate::host::values::Values;

/// A tensor that stays on a device. The twins in [`crate::host::twins`] say what each method does.
pub(crate) trait OnDevice: 'static {
    fn stack(&self) -> &Stack;
    fn values(&self) -> Ticket<Values>;
    fn pick(&self, indices: &[usize]) -> Ticket<Vec<f64>>;
    fn summaries(&self) -> Ticket<Vec<Summary>>;
    fn contrast(&self, others: [&Stack; 2], likeness: &Likeness) -> Ticket<Contrast>;
    fn predict(
        &self,
        gradients: [&Stack; 4],
        order: &Order,
        probes: &[Probe],
        motion: Motion,
    ) -> Ticket<Vec<Prediction>>;
    fn histogram(&self, order: &Order, runs: &[Range<usize>], edges: &[f32]) -> Ticket<Vec<usize>>;
    fn with(&self, order: &Order, runs: &[(Range<usize>, f64)]) -> Tensor;
    fn repeating(&self, period: usize) -> Tensor;
    fn blended(&self, others: &[&Stack], blend: Blend, dtype: Dtype) -> Tensor;
}

/// Its contents never change, and may not have been computed yet. All that reads them gives a ticket.
#[derive(Clone)]
pub(crate) struct Tensor(Rc<Contents>);

struct Contents {
    dtype: Dtype,
    len: usize,
    home: Home,
    blocks: OnceCell<Shared<Rc<[Summary]>>>,
    digest: OnceCell<Shared<Rc<Digest>>>,
}

enum Home {
    /// With its copy on the device, once there is one.
    Host(Shared<Rc<Values>>, OnceCell<Buffer>),
    Device(Box<dyn OnDevice>),
}

impl From<Values> for Tensor {
    fn from(values: Values) -> Self {
        Self::on_host(values.dtype(), values.len(), Ticket::ready(values), None)
    }
}

impl Tensor {
    fn new(dtype: Dtype, len: usize, home: Home) -> Self {
        Self(Rc::new(Contents { dtype, len, home, blocks: OnceCell::new(), digest: OnceCell::new() }))
    }

    pub fn on_device(resident: impl OnDevice) -> Self {
        Self::new(resident.stack().dtype, resident.stack().len, Home::Device(Box::new(resident)))
    }

    /// `source` is the device's buffer that the values come from, if they do.
    pub fn on_host(dtype: Dtype, len: usize, values: Ticket<Values>, source: Option<Buffer>) -> Self {
        Self::new(dtype, len, Home::Host(values.map(Rc::new).shared(), source.map(OnceCell::from).unwrap_or_default()))
    }

    /// On the host. Each part but the last fills whole words.
    pub fn joined(dtype: Dtype, len: usize, mut parts: impl Iterator<Item = Result<Values>>) -> Result<Self> {
        let mut bytes = Vec::with_capacity(dtype.padded_size(len));
        parts.try_for_each(|part| part.map(|part| bytes.extend_from_slice(part.bytes())))?;
        Ok(Values::from_bytes(dtype, len, bytes).into())
    }

    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub fn dtype(&self) -> Dtype {
        self.0.dtype
    }

    pub fn len(&self) -> usize {
        self.0.len
    }

    pub fn is_on_host(&self) -> bool {
        matches!(self.0.home, Home::Host(..))
    }

    /// Its buffer on the device. A tensor of the host is given to `upload` once.
    pub fn buffer(&self, upload: impl FnOnce(&Values) -> Buffer) -> Result<Buffer> {
        Ok(match &self.0.home {
            Home::Device(resident) => resident.stack().buffer.clone(),
            Home::Host(values, copy) => match copy.get() {
                Some(copy) => copy.clone(),
                None => values.wait().map(|values| copy.get_or_init(|| upload(&values)).clone())?,
            },
        })
    }

    /// For a tensor that is combined with one on the device.
    fn stack(&self) -> &Stack {
        let Home::Device(resident) = &self.0.home else { unreachable!("all tensors of one length are in one place") };
        resident.stack()
    }

    pub fn values(&self) -> Ticket<Rc<Values>> {
        match &self.0.home {
            Home::Host(values, _) => values.ticket(),
            Home::Device(resident) => resident.values().map(Rc::new),
        }
    }

    pub fn pick(&self, indices: Vec<usize>) -> Ticket<Vec<f64>> {
        match &self.0.home {
            _ if indices.is_empty() => Ticket::ready(Vec::new()),
            Home::Host(..) => self.values().map(|values| indices.into_iter().map(|index| values.get(index)).collect()),
            Home::Device(resident) => resident.pick(&indices),
        }
    }

    pub(super) fn blocks(&self) -> Ticket<Rc<[Summary]>> {
        let order = || match &self.0.home {
            Home::Host(..) => self.values().map(|values| twins::summaries(&values)),
            Home::Device(resident) => resident.summaries(),
        };
        self.0.blocks.get_or_init(|| order().map(Rc::from).shared()).ticket()
    }

    /// It is ordered once, however often it is asked for.
    pub fn summary(&self) -> Ticket<Summary> {
        self.blocks().map(|blocks| blocks.iter().fold(Summary::EMPTY, Summary::joined))
    }

    /// It is ordered once, however often it is asked for.
    pub fn known(&self) -> Ticket<Known> {
        let tensor = self.clone();
        self.0
            .digest
            .get_or_init(|| Digest::order(self).map(Rc::new).shared())
            .ticket()
            .map(|digest| Known::new(tensor, digest))
    }

    /// For one whose digest the host has made itself.
    pub(super) fn known_by(self, digest: Digest) -> Known {
        let digest = Rc::new(digest);
        self.0.digest.get_or_init(|| Ticket::ready(digest.clone()).shared());
        Known::new(self, digest)
    }

    /// The indices of the elements that are not finite, ascending. Only the blocks that hold some are read.
    pub fn non_finite(&self) -> Ticket<Vec<usize>> {
        let tensor = self.clone();
        self.blocks().and_then(move |blocks| {
            let within = |(number, block): (usize, &Summary)| {
                let indices: Vec<usize> = (number * crate::host::digest::BLOCK..).take(block.len).collect();
                if block.non_finite == block.len {
                    return Ticket::ready(indices);
                }
                let broken = |(index, value): (usize, f64)| (!value.is_finite()).then_some(index);
                tensor
                    .pick(indices.clone())
                    .map(move |values| indices.into_iter().zip(values).filter_map(broken).collect())
            };
            Ok(ticket::all(blocks.iter().enumerate().filter(|(_, block)| block.non_finite > 0).map(within))
                .wait()?
                .concat())
        })
    }

    /// Does `work` on the host's copies of this tensor and of `others`, once they have arrived.
    fn with_values<T: 'static>(&self, others: &[Self], work: impl FnOnce(&[&Values]) -> T + 'static) -> Ticket<T> {
        let all = ticket::all([self].into_iter().chain(others).map(Self::values));
        all.map(|all| work(&all.iter().map(Rc::as_ref).collect::<Vec<_>>()))
    }

    pub fn contrast(&self, others: [&Self; 2], likeness: Likeness) -> Ticket<Contrast> {
        match &self.0.home {
            Home::Device(resident) => resident.contrast(others.map(Self::stack), &likeness),
            Home::Host(..) => self
                .with_values(&others.map(Self::clone), move |all| twins::contrast(all[0], [all[1], all[2]], &likeness)),
        }
    }

    /// What up to four gradients at this input predict for each probe.
    pub fn predict(
        &self,
        gradients: &[Self],
        order: &Order,
        probes: &[Probe],
        motion: Motion,
    ) -> Ticket<Vec<Prediction>> {
        let quad = [0, 1, 2, 3].map(|at| gradients.get(at).or(gradients.first()).unwrap_or(self));
        match &self.0.home {
            _ if probes.is_empty() => Ticket::ready(Vec::new()),
            Home::Device(resident) => resident.predict(quad.map(Self::stack), order, probes, motion),
            Home::Host(..) => {
                let (order, probes) = (order.clone(), probes.to_vec());
                self.with_values(&quad.map(Self::clone), move |all| {
                    probes
                        .iter()
                        .map(|probe| twins::predict(all[0], [1, 2, 3, 4].map(|at| all[at]), &order, probe, motion))
                        .collect()
                })
            }
        }
    }

    /// How many elements of these runs reach none of the ascending `edges` in magnitude, one, two, and so on.
    pub fn histogram(&self, order: &Order, runs: Vec<Range<usize>>, edges: &[f32]) -> Ticket<Vec<usize>> {
        match &self.0.home {
            _ if runs.is_empty() => Ticket::ready(vec![0; BINS]),
            Home::Device(resident) => resident.histogram(order, &runs, edges),
            Home::Host(..) => {
                let (order, edges) = (order.clone(), edges.to_vec());
                self.values().map(move |values| twins::histogram(&values, &order, &runs, &edges))
            }
        }
    }

    fn derived(&self, change: impl FnOnce(&Values) -> Values + 'static) -> Self {
        Self::on_host(self.dtype(), self.len(), self.values().map(|values| change(&values)), None)
    }

    /// A tensor made from this one and up to three others of its length.
    pub fn blended(&self, others: &[Self], blend: Blend, dtype: Dtype) -> Self {
        match &self.0.home {
            Home::Device(resident) => {
                resident.blended(&others.iter().map(Self::stack).collect::<Vec<_>>(), blend, dtype)
            }
            Home::Host(..) => Self::on_host(
                dtype,
                blend.len(self.len()),
                self.with_values(others, move |all| blend.apply(dtype, all)),
                None,
            ),
        }
    }

    /// A copy in which each run of positions holds its value. Runs must not overlap.
    pub fn with_runs(&self, order: &Order, runs: &[(Range<usize>, f64)]) -> Self {
        match &self.0.home {
            _ if runs.is_empty() => self.clone(),
            Home::Device(resident) => resident.with(order, runs),
            Home::Host(..) => {
                let (order, runs) = (order.clone(), runs.to_vec());
                self.derived(move |values| twins::with(values, &order, &runs))
            }
        }
    }

    /// A copy with these elements. Of two for one index, the later counts.
    pub fn with(&self, elements: impl IntoIterator<Item = (usize, f64)>) -> Self {
        let distinct: HashMap<usize, f64> = elements.into_iter().collect();
        let runs: Vec<_> = distinct.into_iter().map(|(index, value)| (index..index + 1, value)).collect();
        self.with_runs(&Order::flat(self.len()), &runs)
    }

    /// Its first `period` elements, over and over.
    pub fn repeating(&self, period: usize) -> Self {
        match &self.0.home {
            Home::Device(resident) => resident.repeating(period),
            Home::Host(..) => self.derived(move |values| {
                Values::from_fn(values.dtype(), values.len(), |index| values.get(index % period))
            }),
        }
    }
}
