//! `gradprobe init`: drafts a case file from what a shader declares and does.

mod buffers;
mod draft;
mod fields;
mod files;
mod formulas;
mod guesses;
mod misfits;
mod names;
mod ops;
mod pairing;
mod relations;
mod search;
mod shaders;
mod sizes;
mod survey;
mod trace;
mod trial;

use std::io::Write;
use std::path::{Path, PathBuf};

use self::draft::{Plan, Range};
use self::ops::Op;
use crate::report::Outcome;
use crate::spec::declaration::Role;

pub(super) use self::shaders::is_shader;

use self::survey::Surveyor;
use self::trial::{Settled, Trial};
use super::{complain, say, status};
use crate::check::Check;
use crate::error::{Error, Result, catch_panic};
use crate::spec::Replay;
use crate::spec::wgsl::Wgsl;

pub(super) struct Draft {
    /// Where the case file belongs.
    case: PathBuf,
    shaders: Vec<PathBuf>,
    text: String,
    guesses: Vec<String>,
    /// What its trial gave.
    outcome: Option<Outcome>,
}

impl Draft {
    fn new(op: &Op, case: PathBuf, adapter: Option<&str>) -> Result<Self> {
        let mut surveyor = Surveyor::new(op)?;
        let found = search::settle(&mut surveyor).ok_or_else(|| {
            Error::shader(format!(
                "it does not compile with the values guessed for its overrides: {}",
                surveyor.refusal
            ))
        })?;
        let attempt = found.larger.as_ref().unwrap_or(&found.small);
        let pairing = &attempt.pairings[0];
        if !pairing.has_gradient() {
            let entry = &op.backward[0].name;
            return Err(Error::case(format!(
                "`{entry}` writes nothing that could be the gradient of what the forward reads"
            )));
        }
        let plan = Plan {
            op,
            slots: &surveyor.slots,
            found: &found,
            attempt,
            pairing,
            range: Range::Normal,
            derived: None,
            swept: None,
        };
        let Settled { plan, guesses, outcome } = Trial { case: &case, adapter }.settle(plan);
        let text = plan.render(&case, &guesses)?;
        let mut shaders: Vec<PathBuf> = op.passes().map(|(_, entry)| entry.file.clone()).collect();
        shaders.dedup();
        Ok(Self { case, shaders, text, guesses, outcome })
    }

    /// The check that the case file would give, without the file.
    pub fn check(&self) -> Result<Check<Wgsl>> {
        let mut check = trial::parse(&self.text, &self.case)?;
        for buffer in check.spec.tensors.iter().filter(|buffer| buffer.zeroed) {
            let name = buffer.grad.as_ref().filter(|_| buffer.role == Role::Input).unwrap_or(&buffer.name);
            say(format!("{}: the draft assumes that `{name}` starts at zero\n", check.spec.name));
        }
        // A leading dash would read as a flag.
        let argument = |path: &PathBuf| {
            if path.to_string_lossy().starts_with('-') { Path::new(".").join(path) } else { path.clone() }
        };
        let shaders = self.shaders.iter().map(|path| argument(path).to_string_lossy().into());
        check.spec.replay = Replay::Command(["check".into()].into_iter().chain(shaders).collect());
        Ok(check)
    }

    fn write(&self) -> Result<()> {
        let case = self.case.display();
        let written = std::fs::File::create_new(&self.case).and_then(|mut file| file.write_all(self.text.as_bytes()));
        written.map_err(|error| Error::case(format!("cannot create {case}: {error}. Nothing was overwritten")))?;
        let trial = match self.outcome {
            None => "not tried",
            Some(Outcome::Ok) => "ok on trial",
            Some(Outcome::Fault) if self.guesses.is_empty() => "a fault on trial",
            Some(_) => "inconclusive on trial",
        };
        say(format!("wrote {case} ({trial}); review the lines marked GUESS, then run `gradprobe check` on it\n"));
        self.guesses.iter().for_each(|guess| say(format!("  unsure: {guess}\n")));
        Ok(())
    }
}

fn draft_all(shaders: &[PathBuf], adapter: Option<&str>) -> Vec<(PathBuf, Result<Draft>)> {
    let mut drafts = Vec::new();
    for (shader, entries) in files::gather(shaders) {
        let placed = |error: Error| error.within(shader.display());
        let found = entries
            .as_ref()
            .map_err(Error::clone)
            .and_then(|entries| Ok((entries, ops::find(entries).map_err(placed)?)));
        let (entries, ops) = match found {
            Ok(found) => found,
            Err(error) => {
                drafts.push((shader.clone(), Err(error)));
                continue;
            }
        };
        for entry in
            entries.iter().filter(|&entry| !ops.iter().flat_map(Op::passes).any(|(_, pass)| std::ptr::eq(pass, entry)))
        {
            say(format!(
                "{}: `{}` is left out, since it fits no forward and backward pair\n",
                entry.file.display(),
                entry.name
            ));
        }
        for (number, op) in ops.iter().enumerate() {
            let suffix = if number == 0 { String::new() } else { format!("_{}", op.name()) };
            let case = shader.with_file_name(format!("{}{suffix}.toml", shaders::stem(&shader)));
            let draft = catch_panic("the draft", || Draft::new(op, case, adapter)).flatten();
            drafts.push((shader.clone(), draft.map_err(placed)));
        }
    }
    drafts
}

/// A draft for each op in the shaders, or why there is none, with the shader that it is named for.
pub(super) fn drafts(shaders: &[PathBuf], adapter: Option<&str>) -> Result<Vec<(PathBuf, Result<Draft>)>> {
    std::thread::scope(|scope| {
        // naga and the tracer recurse over the user's code.
        let worker = std::thread::Builder::new().stack_size(256 << 20);
        let worker = worker.spawn_scoped(scope, || draft_all(shaders, adapter)).map_err(Error::device)?;
        worker.join().map_err(|_| Error::shader("naga failed while reading a shader"))
    })
}

pub(super) fn run(shaders: &[PathBuf]) -> Result<i32> {
    let mut status = status::OK;
    for (_, draft) in drafts(shaders, None)? {
        if let Err(error) = draft.and_then(|draft| draft.write()) {
            complain(&error);
            status = status::UNCHECKED;
        }
    }
    Ok(status)
}
