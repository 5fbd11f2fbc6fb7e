//! Names the kind of mistake behind a mismatch, where the evidence fits one.

use std::collections::HashSet;
use std::ops::Range;

use super::format::number;
use super::shape::{coordinates, element_count, stride};
use super::stats::median;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hint {
    Zero,
    Sign,
    Scaled,
    Transposed,
    Shifted,
    Tail,
    Row,
    Column,
    Slice,
    Range,
}

impl Hint {
    pub fn name(self) -> &'static str {
        ["zero", "sign", "scaled", "transposed", "shifted", "tail", "row", "column", "slice", "range"][self as usize]
    }
}

/// A hint, with what it says.
pub(crate) type Diagnosis = (Hint, String);

/// One wrong component's numeric gradient, under one weight.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sample {
    pub index: usize,
    pub weight: usize,
    pub numeric: f64,
    /// How far from `numeric` a right value may lie.
    pub slack: f64,
}

impl Sample {
    pub fn is_telling(&self) -> bool {
        self.numeric.abs() > 2.0 * self.slack
    }
}

pub(crate) struct Evidence<'a> {
    pub name: &'a str,
    pub shape: &'a [usize],
    /// The gradient by weight and index. A hint must hold under all weights: plain signs make many mistakes look
    /// like a wrong sign.
    pub analytic: &'a dyn Fn(usize, usize) -> f64,
    /// Whether some components are right, and not just because they are zero.
    pub some_are_right: bool,
    pub samples: &'a [Sample],
    /// The components that are wrong, or lie in a group that is.
    pub implicated: &'a [u32],
    /// Whether everything else was checked, so that it makes sense to say where the errors are not.
    pub rest_is_checked: bool,
}

pub(crate) fn diagnose(evidence: &Evidence) -> Vec<Diagnosis> {
    let place = if evidence.rest_is_checked { evidence.place() } else { None };
    evidence.values().into_iter().chain(place).collect()
}

impl Evidence<'_> {
    /// Whether `repaired` gives the wrong components their right values. A stray estimate is forgiven.
    fn explains(&self, least_components: usize, repaired: impl Fn(&Sample) -> Option<f64>) -> bool {
        let fits =
            |sample: &&Sample| repaired(sample).is_some_and(|value| (value - sample.numeric).abs() <= sample.slack);
        // A right value of zero fits too many explanations to count as evidence for one.
        let telling = self.samples.iter().filter(fits).filter(|sample| sample.is_telling());
        let components: HashSet<usize> = telling.map(|sample| sample.index).collect();
        components.len() >= least_components && 50 * self.samples.iter().filter(fits).count() >= 49 * self.samples.len()
    }

    fn values(&self) -> Option<Diagnosis> {
        let (name, scope) = (self.name, if self.some_are_right { " wherever it is wrong" } else { "" });
        let analytic = |sample: &Sample| (self.analytic)(sample.weight, sample.index);
        if self.explains(1, |sample| (analytic(sample) == 0.0).then_some(sample.numeric)) {
            return Some((
                Hint::Zero,
                format!("{name} is exactly zero wherever it is wrong: backward leaves those elements out"),
            ));
        }
        if self.explains(1, |sample| Some(-analytic(sample))) {
            return Some((Hint::Sign, format!("{name} has the right size and the wrong sign{scope}")));
        }
        let mut strongest = self.samples.to_vec();
        strongest.sort_by(|a, b| (b.numeric.abs() / b.slack).total_cmp(&(a.numeric.abs() / a.slack)));
        strongest.truncate(self.samples.len().div_ceil(4));
        let factor = median(strongest.iter().map(|sample| analytic(sample) / sample.numeric)).unwrap_or(1.0);
        // Any one value is some multiple of any other, so fewer than three must show a whole factor.
        let whole = factor.round() >= 2.0 && self.explains(1, |sample| Some(analytic(sample) / factor.round()));
        if whole || self.explains(3, |sample| Some(analytic(sample) / factor)) {
            let message = format!(
                "{name} is {} times the true gradient{scope}: look for a wrong constant, a wrong count, or a term added twice",
                number(factor)
            );
            return Some((Hint::Scaled, message));
        }
        self.transposed().or_else(|| self.shifted())
    }

    fn transposed(&self) -> Option<Diagnosis> {
        let rank = self.shape.len();
        let (a, b) = (0..rank).flat_map(|a| (a + 1..rank).map(move |b| (a, b))).find(|&(a, b)| {
            let mut swapped = self.shape.to_vec();
            swapped.swap(a, b);
            self.explains(2, |sample| {
                let mut at = coordinates(self.shape, sample.index);
                at.swap(a, b);
                Some((self.analytic)(sample.weight, (0..rank).map(|axis| at[axis] * stride(&swapped, axis)).sum()))
            })
        })?;
        Some((Hint::Transposed, format!("{} holds the right values with axes {a} and {b} swapped", self.name)))
    }

    fn shifted(&self) -> Option<Diagnosis> {
        let strides = (0..self.shape.len()).map(|axis| stride(self.shape, axis) as isize);
        let offset = (1..=8).chain(strides).flat_map(|offset| [offset, -offset]).find(|&offset| {
            // A shift may go round the end.
            let source = |sample: &Sample| {
                (sample.index as isize + offset).rem_euclid(element_count(self.shape) as isize) as usize
            };
            self.explains(3, |sample| Some((self.analytic)(sample.weight, source(sample))))
        })?;
        let message = format!(
            "{} holds the right values, shifted: the one for flat index i is at i {} {}",
            self.name,
            if offset < 0 { '-' } else { '+' },
            offset.abs()
        );
        Some((Hint::Shifted, message))
    }

    /// The range of a coordinate over the implicated components.
    fn span(&self, coordinate: impl Fn(usize) -> usize) -> Range<usize> {
        let all = self.implicated.iter().map(|&index| coordinate(index as usize));
        let (least, most) = all.fold((usize::MAX, 0), |(least, most), at| (at.min(least), at.max(most)));
        least..most + 1
    }

    fn place(&self) -> Option<Diagnosis> {
        let (name, count, len) = (self.name, self.implicated.len(), element_count(self.shape));
        if count == 0 || count == len {
            return None;
        }
        let flat = self.span(|index| index);
        // Some errors in a range are too small to see, so it need only be half full.
        let dense = |covered: usize| 2 * count >= covered;
        let axes = (0..self.shape.len()).filter(|_| self.shape.len() > 1).map(|axis| {
            let (stride, size) = (stride(self.shape, axis), self.shape[axis]);
            (axis, size, self.span(|index| index / stride % size))
        });
        let mut confining =
            axes.filter(|(_, size, span)| count > 1 && 5 * span.len() <= 4 * *size && dense(len / size * span.len()));
        if let Some((axis, size, span)) = confining.next() {
            let hint = match self.shape.len() - axis {
                1 => Hint::Column,
                2 => Hint::Row,
                _ => Hint::Slice,
            };
            let noun = hint.name();
            return Some(if span.len() == 1 {
                (hint, format!("the errors in {name} lie in {noun} {} of {size} (axis {axis})", span.start))
            } else {
                let kind = if span.end == size && 2 * span.len() <= size { Hint::Tail } else { Hint::Range };
                (kind, format!("the errors in {name} lie in {noun}s {span:?} of {size} (axis {axis})"))
            });
        }
        if flat.end == len && 2 * flat.len() <= len && dense(flat.len()) {
            let message = format!(
                "{name} is wrong only in the last {} of its {len} elements: check the bound of the last vector or workgroup",
                flat.len()
            );
            return Some((Hint::Tail, message));
        }
        let confined = count > 1 && dense(flat.len()) && 20 * flat.len() <= 19 * len;
        confined.then(|| (Hint::Range, format!("the errors in {name} lie at flat indices {flat:?} of {len}")))
    }
}
