//! Runs tasks on a worker thread, so that an interrupt or a kernel that never ends loses nothing.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::arguments::Run;
use super::report_files::ReportFiles;
use super::{complain, say, say_aside, status};
use crate::adapters::kind::OpKind;
use crate::check::Check;
use crate::check::sweep::{Progress, run_points, validated_points};
use crate::error::{Error, ErrorKind, Result};
use crate::report::text::Text;
use crate::report::{AdapterReport, CaseReport, CheckReport, Outcome, Unchecked};
use crate::shader::limits::deep_thread;

/// anstream takes the colours out again where they are not wanted.
const TEXT: Text = Text { coloured: true };
/// How often the report files are brought up to date, in case the process is killed.
const SAVE_EVERY: Duration = Duration::from_secs(10);

const UNFINISHED: &str = "it had not finished when this report was written";

type Work = Box<dyn FnOnce(Progress) -> (CheckReport, Result<()>) + Send>;

pub(super) struct Task {
    name: String,
    work: Work,
}

impl Task {
    pub fn new<K: OpKind>(name: String, check: impl FnOnce() -> Result<Check<K>> + Send + 'static) -> Self {
        Self::of_work(name, |progress| match check().and_then(|check| Ok((validated_points(&check)?, check))) {
            Ok((points, check)) => run_points(&check, &points, progress),
            Err(error) => (CheckReport::default(), Err(error)),
        })
    }

    pub fn of_work(name: String, work: impl FnOnce(Progress) -> (CheckReport, Result<()>) + Send + 'static) -> Self {
        Self { name, work: Box::new(work) }
    }
}

enum Event {
    Alive,
    Case(Box<(AdapterReport, CaseReport)>),
    Finished(CheckReport, Result<()>),
    Interrupted,
}

struct Collector {
    names: Vec<String>,
    finished: usize,
    report: CheckReport,
    /// The finished cases of the task that is running.
    partial: CheckReport,
    bar: ProgressBar,
    say: fn(String),
}

impl Collector {
    fn finish_task(&mut self, mut report: CheckReport, result: Result<()>) {
        let mut text = String::new();
        let _ = TEXT.cases(&mut text, &report);
        self.bar.suspend(|| (self.say)(text));
        if let Err(error) = result {
            let name = self.names[self.finished].clone();
            let is_placed = error.to_string().contains(&name);
            self.bar.suspend(|| complain(&if is_placed { error.clone() } else { error.clone().within(&name) }));
            report.errors.push(Unchecked { name, message: error.to_string() });
        }
        self.report.merge(report);
        self.partial = CheckReport::default();
        self.finished += 1;
        self.bar.inc(1);
    }

    /// The report so far, in which every task that has not finished is an error.
    fn snapshot(&self, why: &str) -> CheckReport {
        let mut report = self.report.clone();
        report.merge(self.partial.clone());
        report.errors.extend(
            self.names[self.finished..].iter().map(|name| Unchecked { name: name.clone(), message: why.into() }),
        );
        report
    }
}

fn work_through(works: Vec<Work>, events: &Sender<Event>) {
    for work in works {
        let mut progress = |case: Option<(&AdapterReport, &CaseReport)>| {
            drop(events.send(
                case.map_or(Event::Alive, |(adapter, case)| Event::Case(Box::new((adapter.clone(), case.clone())))),
            ));
        };
        let outcome = crate::error::catch_panic("the check", || work(&mut progress));
        let (report, result) = outcome.unwrap_or_else(|error| (CheckReport::default(), Err(error)));
        drop(events.send(Event::Finished(report, result)));
    }
}

/// `sources` are the files that the tasks read.
pub(super) fn run(options: &Run, sources: &[PathBuf], tasks: impl FnOnce() -> Result<Vec<Task>>) -> i32 {
    let (files, mut errors) = ReportFiles::new(options, sources);
    // Whatever ends this run, the last one's result must not stand for it.
    files.save(&unchecked([UNFINISHED]));
    let ran = errors.is_empty().then(|| tasks().and_then(|tasks| run_tasks(tasks, options, &files)));
    let (report, interrupted) =
        ran.and_then(|ran| ran.map_err(|error| errors.push(error)).ok()).unwrap_or_else(|| (unchecked(&errors), false));
    errors.extend(files.finish(&report));
    errors.iter().for_each(|error| complain(error));
    match report.outcome() {
        _ if interrupted => status::INTERRUPTED,
        Outcome::Fault => status::FAULT,
        _ if !(report.errors.is_empty() && errors.is_empty()) => status::UNCHECKED,
        Outcome::Inconclusive => status::INCONCLUSIVE,
        Outcome::Ok => status::OK,
    }
}

/// The report of a run that has checked nothing.
fn unchecked(causes: impl IntoIterator<Item = impl ToString>) -> CheckReport {
    let errors = causes.into_iter().map(|cause| Unchecked { name: "gradprobe".into(), message: cause.to_string() });
    CheckReport { errors: errors.collect(), ..CheckReport::default() }
}

/// The report, and whether the run was interrupted.
fn run_tasks(tasks: Vec<Task>, options: &Run, files: &ReportFiles) -> Result<(CheckReport, bool)> {
    let (names, works): (Vec<_>, Vec<_>) = tasks.into_iter().map(|task| (task.name, task.work)).unzip();
    let (sender, events) = mpsc::channel();
    let interrupts = sender.clone();
    ctrlc::set_handler(move || drop(interrupts.send(Event::Interrupted))).map_err(Error::device)?;
    deep_thread().spawn(move || work_through(works, &sender)).map_err(Error::device)?;

    let style = ProgressStyle::with_template("{spinner} {elapsed} [{bar:20}] {pos}/{len} {wide_msg}")
        .expect("the template is valid");
    let bar = ProgressBar::with_draw_target(Some(names.len() as u64), ProgressDrawTarget::stderr())
        .with_style(style.progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(150));
    let say = if files.takes_stdout() { say_aside } else { say };
    let (report, partial) = Default::default();
    let mut collector = Collector { names, finished: 0, report, partial, bar, say };
    let (mut saved, mut interrupted) = (Instant::now(), false);
    while let Some(name) = collector.names.get(collector.finished) {
        collector.bar.set_message(name.clone());
        let stop = match events.recv_timeout(options.timeout) {
            Ok(Event::Alive) => None,
            Ok(Event::Case(case)) => {
                collector.partial.adapter = case.0;
                collector.partial.cases.push(case.1);
                None
            }
            Ok(Event::Finished(report, result)) => {
                collector.finish_task(report, result);
                None
            }
            Ok(Event::Interrupted) | Err(RecvTimeoutError::Disconnected) => {
                interrupted = true;
                Some("the run was interrupted".into())
            }
            Err(RecvTimeoutError::Timeout) => Some(format!(
                "a case did not finish within {} s (--timeout): a kernel may never end, or the size is too large",
                options.timeout.as_secs_f64()
            )),
        };
        if let Some(why) = stop {
            let partial = std::mem::take(&mut collector.partial);
            collector.finish_task(partial, Err(Error::new(ErrorKind::Timeout, why)));
            break;
        }
        if saved.elapsed() > SAVE_EVERY {
            files.save(&collector.snapshot(UNFINISHED));
            saved = Instant::now();
        }
    }
    collector.bar.finish_and_clear();

    let report = collector.snapshot("the run ended before its turn");
    let mut totals = String::new();
    let _ = TEXT.totals(&mut totals, &report);
    say(format!("{totals}\n"));
    Ok((report, interrupted))
}
