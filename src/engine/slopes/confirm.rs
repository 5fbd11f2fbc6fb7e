//! Says what a disagreement is, from how backward and the slope compare at points around it. Only this gives a fault.

use crate::host::rule::{Bounded, Pairing};

/// A component may be off by this many times the largest of a few samples of its error.
pub(crate) const LONE_MARGIN: f64 = 8.0;

/// An excess that no unlucky sample explains.
pub(crate) const GROSS: f64 = 64.0;

/// One suspect at another point.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Nearby {
    /// Whether that is only a few ulps away.
    pub is_near: bool,
    pub pairing: Pairing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    Persists,
    /// It persists only within a few ulps.
    Narrow,
    /// It comes and goes, as rounding does.
    Wavers,
    /// Backward is right beside the point.
    OnlyHere,
    /// Backward's value is that of some slope beside the point.
    Right,
}

pub(crate) fn range(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], value| [low.min(value), high.max(value)])
}

/// A point that `is_special` was chosen to be a hard one, and more is asked of an error there.
pub(crate) fn fate(suspect: Pairing, around: &[Nearby], is_special: bool) -> Fate {
    let gap = suspect.gap();
    let is_wrong = |Nearby { pairing, .. }: &Nearby| {
        // Rounding changes its sign from point to point, and a race too, but that is no slight error.
        pairing.gap().abs() > pairing.allowed() * if pairing.gap() * gap > 0.0 { 0.5 } else { GROSS }
    };
    let [near, far] = [true, false].map(|is_near| {
        let wrong: Vec<bool> = around.iter().filter(|nearby| nearby.is_near == is_near).map(is_wrong).collect();
        (wrong.contains(&true), wrong.contains(&false))
    });
    let [low, high] = range(around.iter().map(|nearby| nearby.pairing.slope.value));
    let allowed = |value| Pairing { slope: Bounded { value, ..suspect.slope }, ..suspect }.allowed();
    let is_outside = suspect.claim.value < low - allowed(low) || suspect.claim.value > high + allowed(high);
    match [near, far] {
        [(_, false), (true, false)] => Fate::Persists,
        // A slope that changes by as much within so short a way is itself rounding.
        [(true, false), _] if !is_special || LONE_MARGIN * (high - low) < gap.abs() => Fate::Narrow,
        _ if !is_outside => Fate::Right,
        [_, (false, true)] | [(false, true), _] if suspect.excess() > LONE_MARGIN => Fate::OnlyHere,
        _ => Fate::Wavers,
    }
}

#[cfg(test)]
mod tests {
    use super::{Fate, Nearby, Pairing, fate};

    /// Of a claim of 1.1 for a slope of 1, from the claim and slope at two near points and then at far ones.
    fn fate_of(around: [(f64, f64); 4]) -> Fate {
        let pairing = |(claim, slope)| Pairing::new([(claim, 1e-6), (slope, 1e-6)], 1e-3);
        let nearby = |(at, pair)| Nearby { is_near: at < 2, pairing: pairing(pair) };
        fate(pairing((1.1, 1.0)), &around.into_iter().enumerate().map(nearby).collect::<Vec<_>>(), false)
    }

    #[test]
    fn only_an_error_that_stays_all_around_persists() {
        let (wrong, right, opposite) = ((1.1, 1.0), (1.0, 1.0), (0.99, 1.0));
        assert_eq!(fate_of([wrong; 4]), Fate::Persists);
        assert_eq!(fate_of([wrong, wrong, right, right]), Fate::Narrow);
        assert_eq!(fate_of([right; 4]), Fate::OnlyHere);
        assert_eq!(fate_of([wrong, opposite, opposite, wrong]), Fate::Wavers);
        assert_eq!(fate_of([right, (2.0, 2.0), right, (2.0, 2.0)]), Fate::Right);
    }
}
