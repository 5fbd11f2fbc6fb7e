//! Which special values are planted, and where.

use crate::engine::subject::Slot;
use crate::host::domain::Domain;
use crate::host::hash::spread_sample;
use crate::host::shape::stride;
use crate::host::values::Values;

const MOST_PLANTED: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Special {
    Zeros,
    Ties,
    /// Leaves out this many of the largest extremes.
    Extremes(usize),
}

impl Special {
    pub fn name(self) -> &'static str {
        match self {
            Self::Zeros => "exact zeros",
            Self::Ties => "tied values",
            Self::Extremes(_) => "large magnitudes",
        }
    }

    /// Plants a few values in `x`, and says where.
    pub fn plant(self, x: &mut Values, slot: &Slot, domain: &Domain, seed: u32) -> Vec<usize> {
        let places = spread_sample(seed, x.len(), (x.len() / 3).clamp(1, MOST_PLANTED));
        let planted: Vec<(usize, f64)> = match self {
            Self::Zeros if domain.zero => places.into_iter().map(|index| (index, 0.0)).collect(),
            Self::Extremes(skipped) => places.into_iter().zip(domain.extremes.iter().copied().skip(skipped)).collect(),
            // The extremes are what a maximum, a minimum or a pooling picks. Each ties with its neighbours.
            Self::Ties if domain.ties => {
                let ends = [f64::max, f64::min].map(|pick| x.iter().reduce(pick).unwrap_or(0.0));
                let tie = |(at, &index): (usize, &usize)| {
                    let neighbours = (0..slot.shape.len()).map(move |axis| index + stride(&slot.shape, axis));
                    neighbours
                        .chain([index])
                        .filter(|&index| index < slot.len())
                        .map(move |index| (index, ends[at % 2]))
                };
                places.iter().enumerate().flat_map(tie).collect()
            }
            _ => Vec::new(),
        };
        planted.iter().for_each(|&(index, value)| x.set(index, value));
        planted.into_iter().map(|(index, _)| index).collect()
    }
}
