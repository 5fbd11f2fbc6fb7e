//! Runs one case, and reports an op that cannot run instead of giving up.

use burn::tensor::Device;

use super::table::is_half;
use super::{T1, known};
use crate::adapters::burn::{BurnOp, on_device_thread};
use crate::check::{Check, sweep};
use crate::engine::evidence::{Evidence, Stage};
use crate::engine::verdict::Expected;
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::host::params::Params;
use crate::report::{CheckReport, Finding, Kind};
use crate::spec::declaration::Input;
use crate::spec::settings::Settings;
use crate::spec::{Replay, Spec};

/// They draw a mask, or their weights.
const RANDOM_OPS: [&str; 3] = ["dropout", "gru", "lstm"];
/// They share matmul kernels, which take seconds to compile, and their rewrites ten times as long.
const MULTIPLYING_OPS: [&str; 8] =
    ["attention", "attention_fallback", "einsum", "gru", "linear", "lstm", "matmul", "matvec"];

/// One variant of one op. A check cannot move between threads, so it is built where it runs.
pub(crate) struct SuiteCase {
    /// `op/variant`.
    pub name: String,
    build: Box<dyn FnOnce(String) -> Check<BurnOp> + Send>,
}

impl SuiteCase {
    pub(super) fn new(name: String, build: impl FnOnce(String) -> Check<BurnOp> + Send + 'static) -> Self {
        Self { name, build: Box::new(build) }
    }

    pub fn op(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// Cases of one family share their kernels, so they are best run on one device.
    #[cfg(feature = "cli")]
    pub fn family(&self) -> &str {
        if MULTIPLYING_OPS.contains(&self.op()) { "matmul" } else { self.op() }
    }

    /// The error is for a case of which nothing could be said.
    pub fn run(self, device: &Device, configure: impl FnOnce(&mut Settings) + Send) -> Result<CheckReport> {
        on_device_thread(device, || catch_panic("the check", || self.run_here(device, configure))?)?
    }

    fn run_here(self, device: &Device, configure: impl FnOnce(&mut Settings)) -> Result<CheckReport> {
        let (may_draw, multiplies) = (RANDOM_OPS.contains(&self.op()), MULTIPLYING_OPS.contains(&self.op()));
        let mut check = (self.build)(self.name.clone()).device(device).checkpointing();
        check.kind.may_draw = may_draw;
        check.spec.settings.record = !multiplies;

        check.spec.replay = Replay::Command(vec!["burn".into(), self.name.clone(), "--exact".into()]);
        configure(&mut check.spec.settings);
        (check.spec.known, check.spec.known_panic) = (known::flaws(&check.spec), known::panic(&self.name));
        sweep::run(&check).or_else(|error| could_not_run(&check.spec, device, error))
    }
}

/// A case that only says why the op did not run. Any other error, or a device that no longer works, is passed on.
fn could_not_run(spec: &Spec, device: &Device, error: Error) -> Result<CheckReport> {
    let message = error.to_string();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.to_lowercase().contains(phrase));
    let kind = match error.kind() {
        ErrorKind::Panic if says(&["backward"]) && says(&["not supported", "unsupported", "not implemented"]) => {
            Kind::NoBackward
        }
        ErrorKind::Panic => Kind::Panic,
        ErrorKind::Adapter if is_half(&spec.name) => Kind::NoF16,
        _ => return Err(error),
    };
    // An op that cannot fail shows that the device is alive, and names the adapter.
    let mut canary = Check::burn(&spec.name, |x: T1| x * 2.0).input(Input::normal([4])).device(device);
    canary.spec.settings = spec.settings.clone();
    let mut report = canary.run().map_err(|_| error)?;
    let finding = match spec.known_panic.filter(|_| kind != Kind::NoF16) {
        Some(reason) => Finding::new(kind, format!("not checked, as expected ({reason}): {message}")).noted(),
        None => Finding::new(kind, message),
    };
    let mut evidence = Evidence { seed: spec.settings.seed, ..Evidence::default() };
    evidence.enter(Stage::Setting, [finding]);
    report.cases = vec![sweep::judged(spec, &Params::default(), &evidence, &Expected::of(spec))];
    Ok(report)
}
