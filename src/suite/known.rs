//! What burn 0.22.1 gets wrong on wgpu. `tests/burn_faults.rs` confirms each entry without gradprobe.
//!
//! A pattern is a case's name, in which `*` stands for any text.

pub(super) struct KnownFault {
    pub reason: &'static str,
    /// The operands whose gradients are wrong.
    inputs: &'static [&'static str],
    /// Cases that show it under every seed, and so turn red once burn is fixed.
    always: &'static [&'static str],
    /// Cases in which it depends on the values drawn, or on a race.
    sometimes: &'static [&'static str],
}

const FAULTS: &[KnownFault] = &[];

/// Cases that cannot run, and why.
const PANICS: &[(&str, &str)] = &[];

fn fits(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(head).is_some_and(|tail| (0..=tail.len()).any(|skipped| fits(rest, &tail[skipped..])))
}

/// The fault in this operand's gradient, and whether it must show.
pub(super) fn fault(case: &str, input: &str) -> Option<(&'static KnownFault, bool)> {
    let among = |patterns: &[&str]| patterns.iter().any(|pattern| fits(pattern, case));
    let mut faults = FAULTS.iter().filter(|fault| fault.inputs.contains(&input));
    let certain = faults.clone().find(|fault| among(fault.always)).map(|fault| (fault, true));
    certain.or_else(|| faults.find(|fault| among(fault.sometimes)).map(|fault| (fault, false)))
}

pub(super) fn panic(case: &str) -> Option<&'static str> {
    PANICS.iter().find(|(pattern, _)| fits(pattern, case)).map(|&(_, reason)| reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_names_a_case() {
        let cases = crate::suite::cases();
        let of_faults = FAULTS.iter().flat_map(|fault| fault.always.iter().chain(fault.sometimes));
        for pattern in of_faults.chain(PANICS.iter().map(|(pattern, _)| pattern)) {
            assert!(cases.iter().any(|case| fits(pattern, &case.name)), "{pattern}");
        }
    }

    #[test]
    fn a_pattern_is_anchored_at_both_ends() {
        assert!(fits("elu/*", "elu/plain") && fits("*/a*f16", "x/all_f16"));
        assert!(!fits("elu/*", "gelu/plain") && !fits("*/long", "sum/long_f16"));
    }
}
