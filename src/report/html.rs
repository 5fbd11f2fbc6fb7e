//! The HTML report: one page, with its figures as inline SVG. The template escapes all text.

use std::collections::BTreeMap;

use minijinja::value::Serde;
use minijinja::{Environment, Value, context};
use serde::Serialize;

use super::text::coverage;
use super::{CaseReport, CheckReport, Finding, InputReport, Outcome, Picture, Shade};
use crate::host::format::number;
use crate::host::shape::element_name;

/// Beyond this many cases, those that are ok get no figures, which keeps a suite's page small.
const MOST_ILLUSTRATED: usize = 60;

/// Maps data onto the side of a plot, which runs from 0 to 100.
#[derive(Serialize)]
struct Axis {
    low: f64,
    high: f64,
}

impl Axis {
    fn around(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), x| (low.min(x), high.max(x)));
        let margin = if high > low { (high - low) / 16.0 } else { low.abs().max(1e-30) / 2.0 };
        Self { low: low - margin, high: high + margin }
    }

    fn at(&self, x: f64) -> f64 {
        (1000.0 * ((x - self.low) / (self.high - self.low)).clamp(0.0, 1.0)).round() / 10.0
    }
}

/// One SVG path for each shade, made of horizontal runs of cells.
fn heat_map(picture: &Picture) -> Value {
    let mut paths: BTreeMap<Shade, String> = BTreeMap::new();
    for (y, row) in picture.cells.chunks(picture.columns).enumerate() {
        let mut x = 0;
        for run in row.chunk_by(|a, b| a == b) {
            *paths.entry(run[0]).or_default() += &format!("M{x} {y}h{0}v1h-{0}z", run.len());
            x += run.len();
        }
    }
    let paths: Vec<_> = paths.into_iter().filter(|(shade, _)| *shade != Shade::Empty).collect();
    context! { columns => picture.columns, rows => picture.cells.len() / picture.columns, paths => Serde(paths) }
}

fn scatter(picture: &Picture) -> Value {
    let axis = Axis::around(picture.scatter.iter().flat_map(|&(analytic, numeric, _)| [analytic, numeric]));
    let points: Vec<_> = picture
        .scatter
        .iter()
        .map(|&(analytic, numeric, wrong)| (axis.at(numeric), axis.at(analytic), wrong))
        .collect();
    context! { points => Serde(points), axis => Serde(axis) }
}

fn ladder(input: &InputReport) -> Option<Value> {
    let (worst, rungs) = (input.faults.first()?, &input.picture.ladder);
    let gap = (worst.analytic - worst.numeric).abs();
    let slopes = Axis::around([worst.analytic, worst.numeric].into_iter().flat_map(|x| [x - gap / 2.0, x + gap / 2.0]));
    let steps = Axis::around(rungs.iter().map(|(step, ..)| step.log2()));
    let bars: Vec<_> = rungs
        .iter()
        .map(|&(step, slope, error)| {
            [steps.at(step.log2()), slopes.at(slope), slopes.at(slope - error), slopes.at(slope + error)]
        })
        .collect();
    Some(context! {
        element => element_name(&input.name, &input.shape, worst.index),
        first_step => rungs.first()?.0,
        last_step => rungs.last()?.0,
        analytic => slopes.at(worst.analytic),
        bars => Serde(bars),
        axis => Serde(slopes),
    })
}

fn input_view(input: &InputReport, illustrated: bool) -> Value {
    let picture = Some(&input.picture).filter(|picture| illustrated && picture.columns > 0);
    let faults: Vec<_> = input
        .faults
        .iter()
        .take(8)
        .map(|fault| (element_name(&input.name, &input.shape, fault.index), fault))
        .collect();
    context! {
        coverage => coverage(input),
        faults => Serde(faults),
        abstentions => Serde(&input.abstentions),
        map => picture.map(heat_map),
        scatter => picture.filter(|picture| !picture.scatter.is_empty()).map(scatter),
        ladder => ladder(input),
    }
}

fn finding_view(finding: &Finding) -> Value {
    let quotes: Vec<String> = finding.quotes().map(|lines| lines.join("\n")).collect();
    context! { kind => finding.kind, message => finding.message.clone(), quotes }
}

/// A sweep as a table: its last param across, and the others down.
fn grid(cases: &[(usize, &CaseReport)]) -> Value {
    let mut rows: Vec<(String, Vec<Value>)> = Vec::new();
    for (number, case) in cases {
        let mut others = case.swept.clone();
        let label = others.0.pop().map(|(name, value)| format!("{name}={value}"));
        let cell = context! { number, label, outcome => case.outcome.to_string() };
        match rows.last_mut().filter(|(row, _)| *row == others.to_string()) {
            Some((_, cells)) => cells.push(cell),
            None => rows.push((others.to_string(), vec![cell])),
        }
    }
    context! { name => cases[0].1.name.clone(), rows => Serde(rows) }
}

impl CheckReport {
    /// One self-contained page, with a map of where errors and abstentions lie in each input.
    pub fn to_html(&self) -> String {
        let mut numbered: Vec<(usize, &CaseReport)> = self.cases.iter().enumerate().collect();
        let sweeps = numbered.chunk_by(|a, b| a.1.name == b.1.name).filter(|cases| !cases[0].1.swept.0.is_empty());
        let grids: Vec<Value> = sweeps.map(grid).collect();
        numbered.sort_by_key(|(_, case)| std::cmp::Reverse(case.outcome));
        let case_view = |&(number, case): &(usize, &CaseReport)| {
            let illustrated = case.outcome != Outcome::Ok || self.cases.len() <= MOST_ILLUSTRATED;
            let inputs: Vec<Value> = case.inputs.iter().map(|input| input_view(input, illustrated)).collect();
            context! { number, title => case.title(), outcome => case.outcome.to_string(), findings => case.findings.iter().map(finding_view).collect::<Vec<_>>(), replay => case.replay.clone(), cost => Serde(&case.cost), weights => case.weights.join(", "), inputs }
        };
        let page = context! {
            adapter => Serde(&self.adapter),
            errors => Serde(&self.errors),
            sweeps => Serde(&self.sweeps),
            grids,
            cases => numbered.iter().map(case_view).collect::<Vec<_>>(),
        };
        let mut environment = Environment::new();
        environment.add_filter("number", number);
        // The name's ending is what switches escaping on.
        environment
            .render_named_str("report.html", include_str!("report.html"), page)
            .expect("the template fits its data")
    }
}
