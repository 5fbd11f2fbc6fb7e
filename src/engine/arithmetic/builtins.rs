//! What to allow for the builtins that a forward calls. It never depends on backward, so a stated limit holds.

use crate::engine::op::{Op, Rewritable};
use crate::error::Result;
use crate::host::builtins::{Builtin, Deviation, named};
use crate::host::format::percent;
use crate::report::{Finding, Kind};
use crate::spec::settings::Settings;

/// A builtin counts once it is off by this share of `rel_tol`, which is where it can reach the absolute tolerance.
const NOTICEABLE: f64 = 1.0 / 16.0;
/// No driver is excused more, lest a broken one pass wrong kernels.
const MOST_EXCUSED: f64 = 0.01;

/// Measures a builtin on the op's device.
pub(crate) type Gauge<'a> = &'a dyn Fn(&Builtin) -> Result<Deviation>;

pub(super) struct Allowance {
    /// As a share.
    pub error: f64,
    pub note: Option<Finding>,
}

impl Allowance {
    /// Exact slopes follow the true function, and do not see that of the driver's polynomial.
    pub fn of(op: Op, settings: &Settings, is_exact: bool, gauge: Gauge) -> Result<Self> {
        let mut called = op.program().map(Rewritable::builtins).unwrap_or_default();
        called.extend(settings.builtins.iter().filter_map(|name| named(name)));
        called.sort_by_key(|builtin| builtin.name);
        called.dedup_by_key(|builtin| builtin.name);
        let signature = op.runs().signature();
        let tolerances =
            (0..signature.inputs.len()).map(|input| settings.thresholds(signature.precision(input)).rel_tol);
        let noticeable = NOTICEABLE * tolerances.fold(f64::INFINITY, f64::min);
        let (mut total, mut parts) = (0.0, Vec::new());
        for builtin in called {
            let Deviation { value, slope } = gauge(builtin)?;
            let error = if is_exact { value } else { value.max(slope) };
            if error > noticeable {
                total += error;
                parts.push(format!("`{}` by {}", builtin.name, percent(error)));
            }
        }
        let message =
            format!("the adapter approximates {}, which the tolerance and the limit allow for", parts.join(", "));
        Ok(Self {
            error: MOST_EXCUSED.min(total),
            note: (total > 0.0).then(|| Finding::new(Kind::ApproximateBuiltin, message)),
        })
    }
}
