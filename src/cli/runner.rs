//! Runs tasks on a worker thread, so that an interrupt or a kernel that never ends loses nothing.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::arguments::Run;
use super::report_files::ReportFiles;
use super::{complain, say, status};
use crate::adapters::kind::OpKind;
use crate::check::Check;
use crate::check::sweep::{Progress, run_points, validated_points};
use crate::error::{Error, ErrorKind, Result};
use crate::report::text::Text;
use crate::report::{AdapterReport, CaseReport, CheckReport, Outcome, Unchecked};

/// anstream takes the colours out again where they are not wanted.
const TEXT: Text = Text { coloured: true };
/// How often the report files are brought up to date, in case the process is killed.
const SAVE_EVERY: Duration = Duration::from_secs(10);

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
}

impl Collector {
    fn finish_task(&mut self, mut report: CheckReport, result: Result<()>) {
        let mut text = String::new();
        let _ = TEXT.cases(&mut text, &report);
        self.bar.suspend(|| say(text));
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

pub(super) fn run(tasks: Vec<Task>, options: &Run) -> Result<i32> {
    let files = ReportFiles::new(options)?;
    let (names, works): (Vec<_>, Vec<_>) = tasks.into_iter().map(|task| (task.name, task.work)).unzip();
    let (sender, events) = mpsc::channel();
    let interrupts = sender.clone();
    ctrlc::set_handler(move || drop(interrupts.send(Event::Interrupted))).map_err(Error::device)?;
    // naga recurses over the user's expressions.
    let worker = std::thread::Builder::new().stack_size(256 << 20);
    worker.spawn(move || work_through(works, &sender)).map_err(Error::device)?;

    let style = ProgressStyle::with_template("{spinner} {elapsed} [{bar:20}] {pos}/{len} {wide_msg}")
        .expect("the template is valid");
    let bar = ProgressBar::with_draw_target(Some(names.len() as u64), ProgressDrawTarget::stderr())
        .with_style(style.progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(150));
    let mut collector =
        Collector { names, finished: 0, report: CheckReport::default(), partial: CheckReport::default(), bar };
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
            files.write(&collector.snapshot("it had not finished when this report was written"), false)?;
            saved = Instant::now();
        }
    }
    collector.bar.finish_and_clear();

    let report = collector.snapshot("the run ended before its turn");
    let mut totals = String::new();
    let _ = TEXT.totals(&mut totals, &report);
    say(format!("{totals}\n"));
    files.write(&report, true)?;
    Ok(match report.outcome() {
        _ if interrupted => status::INTERRUPTED,
        Outcome::Fault => status::FAULT,
        _ if !report.errors.is_empty() => status::UNCHECKED,
        Outcome::Inconclusive => status::INCONCLUSIVE,
        Outcome::Ok => status::OK,
    })
}
