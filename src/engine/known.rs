//! What the host knows of a tensor, once a batch has finished. Reading that costs nothing more.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Deref;
use std::rc::Rc;

use super::executor::Executor;
use super::tensor::Tensor;
use super::ticket::Ticket;
use crate::error::Result;
use crate::host::digest::Summary;
use crate::host::dtype::{Dtype, binade};
use crate::host::hash::spread_sample;
use crate::host::stats::median;
use crate::host::twins;
use crate::host::values::Values;

/// The elements that stand for a tensor in medians and shares, and those of them that give its spread.
const SAMPLE: usize = 1 << 14;
const SPREAD_SAMPLE: usize = 1 << 12;

/// After this many round trips for single elements, one for all of them is cheaper.
const MOST_TRIPS: usize = 512;

pub(super) struct Digest {
    summary: Summary,
    sample: OnceCell<Vec<(usize, f64)>>,
    whole: OnceCell<Rc<Values>>,
    /// Single elements of one that stays on the device, and the trips that they took.
    fetched: RefCell<(HashMap<usize, f64>, usize)>,
}

fn sampled(len: usize) -> Vec<usize> {
    spread_sample(1, len, SAMPLE)
}

impl Digest {
    fn of_sample(summary: Summary, sample: Vec<(usize, f64)>) -> Self {
        Self { summary, sample: sample.into(), whole: OnceCell::new(), fetched: RefCell::default() }
    }

    pub(super) fn order(tensor: &Tensor) -> Ticket<Self> {
        let (summary, len) = (tensor.summary(), tensor.len());
        if tensor.is_on_host() {
            let whole = |values: Rc<Values>| {
                Ok(Self {
                    summary: summary.wait()?,
                    sample: OnceCell::new(),
                    whole: values.into(),
                    fetched: RefCell::default(),
                })
            };
            return tensor.values().and_then(whole);
        }
        tensor.pick(sampled(len)).and_then(move |sample| {
            Ok(Self::of_sample(summary.wait()?, sampled(len).into_iter().zip(sample).collect()))
        })
    }
}

/// A tensor with its summary and a sample of its elements. Any other element must be fetched before it is read.
#[derive(Clone)]
pub(crate) struct Known {
    pub tensor: Tensor,
    digest: Rc<Digest>,
}

impl Known {
    pub(super) fn new(tensor: Tensor, digest: Rc<Digest>) -> Self {
        Self { tensor, digest }
    }

    /// A tensor from its parts in turn. The host looks at each on its way, and need not hold all of them.
    pub fn assembled(
        executor: &dyn Executor,
        dtype: Dtype,
        len: usize,
        parts: impl Iterator<Item = Result<Values>>,
    ) -> Result<Self> {
        let (indices, mut summary, mut sample) = (sampled(len), Summary::EMPTY, Vec::new());
        let mut look_at = |part: &Values| {
            let within = indices[sample.len()..].iter().take_while(|&&index| index < summary.len + part.len());
            sample.extend(within.map(|&index| (index, part.get(index - summary.len))));
            summary = twins::summaries(part).iter().fold(summary, Summary::joined);
        };
        let tensor = executor.assemble(dtype, len, &mut parts.map(|part| part.inspect(&mut look_at)))?;
        let whole = if tensor.is_on_host() { tensor.values().wait()?.into() } else { OnceCell::new() };
        Ok(tensor.known_by(Digest { whole, ..Digest::of_sample(summary, sample) }))
    }

    pub fn summary(&self) -> Summary {
        self.digest.summary
    }

    pub fn rms(&self) -> f64 {
        self.summary().rms()
    }

    pub fn is_finite(&self) -> bool {
        self.summary().non_finite == 0
    }

    /// Indices from all over it, with their elements. They are the same in all tensors of its length.
    pub fn sample(&self) -> &[(usize, f64)] {
        self.digest
            .sample
            .get_or_init(|| sampled(self.len()).into_iter().map(|index| (index, self.get(index))).collect())
    }

    /// A smaller sample, without its indices.
    pub fn few(&self) -> Vec<f64> {
        self.sample()
            .iter()
            .step_by(self.sample().len().div_ceil(SPREAD_SAMPLE).max(1))
            .map(|&(_, value)| value)
            .collect()
    }

    /// The spread of the values, as a power of two.
    pub fn scale(&self) -> f64 {
        let sample = self.few();
        let centre = median(sample.iter().copied()).unwrap_or(0.0);
        let spread = median(sample.iter().map(|x| (x - centre).abs()).filter(|&gap| gap > 0.0));
        let spread = spread.map_or(centre.abs(), |spread| (2.0 * spread).max(centre.abs() / 64.0));
        if spread == 0.0 { 1.0 } else { binade(spread).clamp(2f64.powi(-90), 2f64.powi(100)) }
    }

    /// Orders these elements, for [`Self::get`].
    pub fn fetch(&self, indices: impl IntoIterator<Item = usize>) -> Ticket<()> {
        if self.digest.whole.get().is_some() {
            return Ticket::ready(());
        }
        let (digest, (fetched, trips)) = (self.digest.clone(), &mut *self.digest.fetched.borrow_mut());
        let new: Vec<usize> = indices.into_iter().filter(|index| !fetched.contains_key(index)).collect();
        *trips += usize::from(!new.is_empty());
        if *trips > MOST_TRIPS || new.len() > self.len() / 2 {
            return self.values().map(move |values| drop(digest.whole.set(values)));
        }
        self.pick(new.clone()).map(move |values| digest.fetched.borrow_mut().0.extend(new.into_iter().zip(values)))
    }

    /// An element that was fetched.
    #[inline]
    pub fn get(&self, index: usize) -> f64 {
        self.digest.whole.get().map_or_else(|| self.digest.fetched.borrow().0[&index], |values| values.get(index))
    }
}

impl Deref for Known {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.tensor
    }
}

impl Tensor {
    /// One element.
    pub fn at(&self, index: usize) -> Ticket<f64> {
        self.pick(vec![index]).map(|picked| picked[0])
    }
}
