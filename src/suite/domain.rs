//! The values at which an op has a derivative that can be measured.

use super::table::{Operand, tracked};
use crate::spec::declaration::Input;

#[derive(Clone, Copy)]
enum Values {
    Normal,
    Within(f64, f64),
    Ordered,
    Factors,
}

#[derive(Clone, Copy)]
pub(super) struct Domain {
    values: Values,
    large: bool,
    tiny: bool,
    flat: bool,
    blank: bool,
}

/// Normal values, among which the engine plants zeros, ties and large magnitudes.
pub(super) const REAL: Domain = Domain::of(Values::Normal);
pub(super) const POSITIVE: Domain = within(0.3, 3.0);
/// For ops that order many elements. Thousands of normal values would lie closer together than any step.
pub(super) const ORDERED: Domain = Domain::of(Values::Ordered);
/// For products. Thousands of normal factors would give zero.
pub(super) const FACTORS: Domain = Domain::of(Values::Factors);

pub(super) const fn within(low: f64, high: f64) -> Domain {
    Domain::of(Values::Within(low, high))
}

/// Beyond this many elements, an operand is a long one.
const FEW: usize = 200;

impl Domain {
    const fn of(values: Values) -> Self {
        Self { values, large: false, tiny: false, flat: false, blank: false }
    }

    /// The op and its derivative stay in range at values whose squares overflow.
    pub const fn large(self) -> Self {
        Self { large: true, ..self }
    }

    /// They do so at values whose squares underflow, too.
    pub const fn any_scale(self) -> Self {
        Self { tiny: true, ..self.large() }
    }

    /// The derivative is zero wherever there is one.
    pub const fn flat(self) -> Self {
        Self { flat: true, ..self }
    }

    /// The op is smooth where a whole lane is zero.
    pub const fn blank(self) -> Self {
        Self { blank: true, ..self }
    }

    /// Values whose first lane along the last axis is zero, if the op allows that.
    pub fn with_zero_lane(self, name: &str, shape: &[usize]) -> Option<Operand> {
        let value = |at: usize| if at < shape[shape.len() - 1] { 0.0 } else { (1.7 * at as f64).sin() };
        self.blank.then(|| tracked(name, Input::values(shape.iter().copied(), (0..shape.iter().product()).map(value))))
    }

    /// The variants of magnitude, each with its scale.
    pub fn scales(self) -> impl Iterator<Item = (&'static str, f64)> {
        let large = [("large", 1e20), ("large_f16", 400.0)].into_iter().filter(move |_| self.large);
        large.chain([("tiny", 1e-24), ("tiny_f16", 1e-3)].into_iter().filter(move |_| self.tiny))
    }

    pub fn operand(self, name: &str, shape: &[usize]) -> Operand {
        self.scaled(name, shape, 1.0)
    }

    pub fn scaled(self, name: &str, shape: &[usize], scale: f64) -> Operand {
        let (is_long, shape) = (shape.iter().product::<usize>() > FEW, shape.iter().copied());
        let input = match self.values {
            Values::Within(low, high) => Input::uniform(shape, low * scale, high * scale),
            Values::Ordered if is_long => Input::permutation(shape),
            Values::Factors if is_long => Input::uniform(shape, 0.97, 1.03),
            _ => Input::normal_with(shape, 0.0, scale),
        };
        tracked(name, if self.flat { input.expect_zero() } else { input })
    }
}
