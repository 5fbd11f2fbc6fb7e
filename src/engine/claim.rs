//! What backward gave.

use super::known::Known;
use super::tensor::Tensor;
use super::ticket::Ticket;
use crate::host::stats::quantile;
use crate::host::thresholds::{BULK, CLEAR_MARGIN};

/// One input's gradients.
pub(crate) struct Claim {
    /// One for each weight.
    pub gradients: Vec<Known>,
    /// Backward's own rounding noise, under a weight of amplitude one.
    pub noise: f64,
    pub form: Form,
}

impl Claim {
    /// A sample of the components that are more than backward's rounding, each with its magnitude.
    pub fn significant(&self, weight: usize) -> impl Iterator<Item = (usize, f64)> {
        let sample = self.gradients[weight].sample().iter().map(|&(index, value)| (index, value.abs()));
        sample.filter(|&(_, size)| size > CLEAR_MARGIN * self.noise)
    }

    /// `rms`, or less if a few huge components make up most of it. A wrong claim can only make a check stricter.
    pub fn bulk(&self, weight: usize, rms: f64) -> f64 {
        quantile(self.significant(weight).map(|(_, size)| size), 0.75).map_or(rms, |upper| rms.min(BULK * upper))
    }

    /// Counts an error of this share of the ordinary components as noise.
    pub fn allow(&mut self, share: f64) {
        if share > 0.0 {
            self.noise = self.noise.max(share * self.bulk(0, self.gradients[0].rms()));
        }
    }

    pub fn largest(&self, weight: usize) -> f64 {
        self.gradients[weight].summary().largest()
    }

    /// Orders these components under every weight.
    pub fn fetch(&self, indices: impl Iterator<Item = usize> + Clone) -> Ticket<()> {
        super::ticket::all(self.gradients.iter().map(|gradient| gradient.fetch(indices.clone()))).map(drop)
    }

    pub fn tensors(&self) -> Vec<Tensor> {
        self.gradients.iter().map(|gradient| gradient.tensor.clone()).collect()
    }
}

/// Unless a gradient was given, zeros stand in for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Given,
    /// Probes still tell whether there should be one.
    Missing,
    WrongShape,
}
