//! Probes one input: surveys it, finds its lanes, runs the cheapest plan, and confirms what that convicts.

mod appeal;
mod approach;
mod choice;
mod confirm;
mod group_design;
mod group_judge;
mod groups;
mod judge;
mod ledger;
mod lone;
mod nudge;
mod ripple;
mod standings;

pub(crate) use self::appeal::are_overruled;
use self::appeal::{Appeal, ONLY_ROUNDING, OVERRULED, appeal, are_contested};
use self::approach::survey;
use self::choice::check_input;
pub(crate) use self::group_judge::Trial;
pub(crate) use self::ledger::{Conviction, Ledger, Witness};
pub(crate) use self::nudge::{Fate, Hearing};
pub(crate) use self::ripple::SHORT_STEPS;
pub(crate) use self::standings::{Mark, Standing, Standings};
use super::claim::{Claim, Form};
use super::evidence::Remarks;
use super::executor::Executor;
use super::measure::{Approach, Measured, Prober, find_lanes, vouch, within_budget};
use super::rig::Rig;
use super::subject::{Fill, Point, Route};
use crate::error::{Error, Result};
use crate::host::lanes::Order;
use crate::report::{Finding, Kind};
use crate::spec::settings::{Method, Plan, Settings};

/// Forwards of a small op beyond which launching them one by one is most of the time.
const MANY_LAUNCHES: u64 = 2000;

/// Why an input is not checked by tangents.
#[derive(Debug)]
enum Refusal {
    /// The op is of a kind that never has them.
    NoShader,
    Unvouched,
    /// Differences side with backward only at short steps. This stands unless they convict.
    Split(Box<Finding>),
    Because(String),
}

impl Refusal {
    fn reason(&self) -> &str {
        match self {
            Self::NoShader => "only WGSL shaders have them",
            Self::Unvouched => "differences do not confirm them at any step",
            Self::Split(_) => OVERRULED,
            Self::Because(why) => why,
        }
    }
}

/// What probing one input left.
pub(crate) struct Probed {
    pub input: usize,
    pub ledger: Ledger,
    pub lead: usize,
    /// `None` if it was never probed.
    pub approach: Option<Approach>,
    /// False if the budget ran out.
    pub is_finished: bool,
    pub remarks: Remarks,
}

pub(crate) fn probe<E: Executor>(
    rig: &mut Rig<E>,
    point: &Point,
    input: usize,
    claim: &Claim,
    fill: Fill,
) -> Result<Probed> {
    let (name, wanted) = (rig.signature.inputs[input].name.clone(), rig.settings.method);
    let _span = tracing::debug_span!("plan", input = name).entered();
    let mut probed = Probed::new(input, point[input].len());
    if claim.form == Form::WrongShape || rig.spent().is_some() {
        return Ok(probed);
    }
    let mut refused = None;
    if wanted != Method::Differences {
        let Some(Err(refusal)) = within_budget(with_tangents(rig, point, claim, fill, &mut probed))? else {
            return Ok(probed);
        };
        tracing::debug!(?refusal, "no tangents");
        if wanted == Method::Tangents {
            let why = refusal.reason();
            return Err(Error::case(format!("tangents cannot be used for `{name}`: {why}. Choose the method `auto`")));
        }
        refused = Some(refusal).filter(|refusal| !matches!(refusal, Refusal::NoShader));
    }
    if let Some(probed) = in_f32(rig, point, input, claim, fill)? {
        return Ok(probed);
    }
    probed = Probed::new(input, point[input].len());
    let note = |why| {
        Finding::new(Kind::NoTangents, format!("{name} was checked by differences, not tangents: {why}")).about(&name)
    };
    probed.remarks.findings.extend(refused.as_ref().map(Refusal::reason).map(note));
    within_budget(with_differences(rig, point, claim, fill, &mut probed))?;
    match refused {
        Some(Refusal::Split(doubt)) if probed.ledger.convictions.is_empty() => probed.remarks.findings.push(*doubt),
        Some(Refusal::Unvouched) if !probed.ledger.convictions.is_empty() => {
            let contested = Prober::new(rig, point, input)
                .and_then(|mut prober| are_contested(&mut prober, &probed.ledger.convictions));
            if within_budget(contested)? == Some(true) {
                probed.ledger.doubt();
            }
        }
        _ => {}
    }
    Ok(probed)
}

fn with_tangents<E: Executor>(
    rig: &mut Rig<E>,
    point: &Point,
    claim: &Claim,
    fill: Fill,
    probed: &mut Probed,
) -> Measured<std::result::Result<(), Refusal>> {
    let (input, settings) = (probed.input, rig.settings);
    let refused = |why: &str| Ok(Err(Refusal::Because(why.to_owned())));
    match rig.subject.shadows(input, Route::Queued) {
        None => return Ok(Err(Refusal::NoShader)),
        Some(Err(why)) => return refused(&why),
        Some(Ok(_)) if !rig.shadows_keep_outputs(point, input)? => {
            return refused("the rewritten forward gives other outputs");
        }
        Some(Ok(_)) => {}
    }
    let mut prober = Prober::new(rig, point, input)?;
    prober.method = Method::Tangents;
    find_lanes_if_wanted(&mut prober, settings)?;
    if !vouch(&mut prober)? {
        return Ok(Err(Refusal::Unvouched));
    }
    let approach = prober.approach();
    let (mut cancellation, were_lost) = (0.0, prober.lost_tangent);
    loop {
        let mut prober = Prober::new(rig, point, input)?;
        prober.adopt(&approach);
        prober.cancellation = cancellation;
        let planned = probed.run::<E>(&mut prober, claim, settings);
        if (were_lost || prober.lost_tangent) && probed.ledger.convictions.is_empty() && planned.is_ok() {
            return refused("some are infinite, or were lost in integer arithmetic");
        }
        let appeal =
            appeal(rig, point, fill, claim, input, &mut probed.ledger).inspect_err(|_| probed.ledger.withdraw())?;
        if !matches!(appeal, Appeal::Settled) {
            *probed = Probed::new(input, point[input].len());
        }
        planned?;
        match appeal {
            Appeal::Settled => break,
            Appeal::Split(finding) => return Ok(Err(Refusal::Split(finding))),
            Appeal::Cancels(rounding) if cancellation == 0.0 => cancellation = rounding,
            Appeal::Cancels(_) => return refused(ONLY_ROUNDING),
            Appeal::Doubt(why) => return refused(why),
        }
    }
    probed.is_finished = true;
    Ok(Ok(()))
}

/// Differences of a half-precision op, taken in f32. `None` if that leaves a doubt, as it does where the two
/// round to different sides of a kink.
fn in_f32<E: Executor>(
    rig: &mut Rig<E>,
    point: &Point,
    input: usize,
    claim: &Claim,
    fill: Fill,
) -> Result<Option<Probed>> {
    // Wider tensors would not make declared arithmetic any finer.
    if !rig.signature.precision(input).is_half() || rig.signature.arithmetic.is_some() {
        return Ok(None);
    }
    let mut probed = Probed::new(input, point[input].len());
    let Some(result) = rig.with_widened(point, |rig| with_differences(rig, point, claim, fill, &mut probed))? else {
        return Ok(None);
    };
    within_budget(result)?;
    let is_clear = probed.remarks.are_notes()
        && (!probed.ledger.convictions.is_empty() || probed.ledger.standings.count(Standing::Suspected) == 0);
    Ok((is_clear || !probed.is_finished).then_some(probed))
}

fn with_differences<E: Executor>(
    rig: &mut Rig<E>,
    point: &Point,
    claim: &Claim,
    fill: Fill,
    probed: &mut Probed,
) -> Measured<()> {
    let (settings, asked) = (rig.settings, rig.thresholds(probed.input).asked);
    let mut prober = Prober::new(rig, point, probed.input)?;
    survey(&mut prober)?;
    find_lanes_if_wanted(&mut prober, settings)?;
    let mut planned = probed.run::<E>(&mut prober, claim, settings);
    if ripple::is_finer_than_the_type(&prober, &probed.ledger) {
        probed.ledger.doubt();
    }
    if planned.is_ok() && probed.ledger.convictions.is_empty() && probed.ledger.observed {
        let found = ripple::look_closer(&mut prober, claim, asked * probed.ledger.numeric_rms);
        planned = found.map(|found| probed.remarks.findings.extend(found));
    }
    // Also after the budget has ended, since convictions that cannot be confirmed must not count.
    probed.remarks.findings.extend(nudge::confirm(rig, point, fill, probed.input, &mut probed.ledger)?);
    planned?;
    probed.is_finished = true;
    Ok(())
}

fn find_lanes_if_wanted(prober: &mut Prober, settings: &Settings) -> Measured<()> {
    if settings.plan != Plan::Exhaustive && prober.x.len() > 8 {
        prober.lanes = find_lanes(prober)?;
    }
    Ok(())
}

impl Probed {
    fn new(input: usize, len: usize) -> Self {
        Self {
            input,
            ledger: Ledger::new(&Order::flat(len), len),
            lead: 0,
            approach: None,
            is_finished: false,
            remarks: Remarks::default(),
        }
    }

    fn run<E: Executor>(&mut self, prober: &mut Prober, claim: &Claim, settings: &Settings) -> Measured<()> {
        let (before, findings) = (prober.oracle.forwards(), &mut self.remarks.findings);
        let planned = check_input(prober, claim, settings, &mut self.ledger, findings);
        let forwards = prober.oracle.forwards() - before;
        tracing::debug!(
            plan = self.ledger.plan,
            lanes = prober.lanes.count,
            before,
            forwards,
            convictions = self.ledger.convictions.len()
        );
        if forwards > MANY_LAUNCHES
            && prober.x.len() < 1 << 16
            && E::NAME == "device"
            && let Err(reason) = prober.oracle.stackable(prober.method)
        {
            let message = format!("each forward was launched by itself, which took most of the time: {reason}");
            findings.push(Finding::new(Kind::Unbatched, message).about(&prober.slot().name));
        }
        (self.lead, self.approach) = (prober.lead, Some(prober.approach()));
        planned
    }
}
