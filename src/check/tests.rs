//! The rewrites of every labelled kernel are valid on every platform, and keep their spans.

use std::collections::HashSet;
use std::ops::Range;

use naga::{Block, Module, ResourceBinding, Statement};

use super::Check;
use crate::adapters::wgsl::program::{Program, Resource, Step};
use crate::gpu::tests::assert_translates;
use crate::report::Kind;
use crate::shader::reflect::Variable;
use crate::shader::replicas::replicate;
use crate::shader::sanitize::{Rules, View, instrument};
use crate::shader::sentinel::{first_loop, with_sentinel};
use crate::shader::subgroups::{emulate, uses_subgroups};
use crate::shader::tangent::{Activity, Wanted, differentiate};
use crate::spec::settings::Method;

/// Tries `rewrite` on every pass in a folder. Backward passes are never rewritten, but add more shapes of code.
fn try_on(folder: &str, rewrite: impl Fn(&Program, &Step) -> Option<Module>) -> usize {
    let files = std::fs::read_dir(format!("tests/kernels/{folder}")).unwrap().map(|entry| entry.unwrap().path());
    let mut rewritten = 0;
    for path in files.filter(|path| path.extension().is_some_and(|extension| extension == "toml")) {
        let Check { spec, kind } = Check::case_file(&path).unwrap();
        let program = Program::new(&kind, &spec, &spec.params.points().unwrap()[0]).unwrap();
        for step in program.forward.iter().chain(&program.backward) {
            let Some(module) = rewrite(&program, step) else { continue };
            println!("{}: {}", path.display(), step.pass.entry);
            assert_translates(&module);
            assert!(spans_of_stores(&step.code.module).is_subset(&spans_of_stores(&module)), "{}", path.display());
            rewritten += 1;
        }
    }
    rewritten
}

fn spans_of_stores(module: &Module) -> HashSet<Option<Range<usize>>> {
    fn gather(block: &Block, spans: &mut HashSet<Option<Range<usize>>>) {
        for (statement, span) in block.span_iter() {
            match statement {
                Statement::Store { .. } => spans.extend([span.to_range()]),
                Statement::Block(block) | Statement::Loop { body: block, .. } => gather(block, spans),
                Statement::If { accept, reject, .. } => {
                    [accept, reject].into_iter().for_each(|block| gather(block, spans))
                }
                _ => {}
            }
        }
    }
    let mut spans = HashSet::new();
    let functions = module.functions.iter().map(|(_, function)| function).chain([&module.entry_points[0].function]);
    functions.for_each(|function| gather(&function.body, &mut spans));
    spans
}

#[test]
fn replicas() {
    let rewritten = try_on("correct", |_, step| {
        let copies = step
            .bindings
            .iter()
            .filter(|(_, resource)| matches!(resource, Resource::Buffer(_)))
            .map(|(variable, _)| variable.handle);
        Some(replicate(&step.code.module, &step.code.info, &copies.collect::<Vec<_>>(), step.workgroups[2]).unwrap())
    });
    assert!(rewritten >= 40);
}

#[test]
fn sentinels() {
    let binding = ResourceBinding { group: 3, binding: 0 };
    assert!(
        try_on("correct", |_, step| first_loop(&step.code.module).map(|_| with_sentinel(&step.code.module, binding)))
            >= 20
    );
}

#[test]
fn tangents_with_decisions() {
    let rewrite = |_: &Program, step: &Step| {
        let buffers = step.bindings.iter().filter(|(_, resource)| matches!(resource, Resource::Buffer(_)));
        let seeds: Vec<_> = buffers.map(|(variable, _)| variable.handle).collect();
        let activity = Activity::of(&step.code.module, &step.code.info, seeds.iter().copied());
        let reached =
            step.bindings.iter().map(|(variable, _)| variable.handle).filter(|&handle| activity.reaches(handle));
        let wanted = Wanted {
            pooled: reached.map(|handle| (handle, 2)).collect(),
            data: seeds.clone(),
            seeds,
            shakes_values: false,
        };
        differentiate(&step.code.module, &wanted).ok().map(|(module, _)| module)
    };
    assert!(try_on("correct", rewrite) >= 40 && try_on("tricky", rewrite) >= 80);
}

#[test]
fn instruments() {
    let rewrite = |program: &Program, step: &Step| {
        let view = |(variable, resource): &(Variable, Resource)| {
            let &Resource::Buffer(buffer) = resource else { return None };
            Some((variable.handle, View::Of { buffer, dtype: program.layout.buffers[buffer].dtype, is_blank: true }))
        };
        // naga's Metal writer panics on this, with or without instruments.
        if step.source.text.contains("break if") {
            return None;
        }
        let rules = if step.source.native.is_some() { Rules::SPIRV } else { Rules::WGSL };
        Some(
            instrument(
                &step.code.module,
                &step.bindings.iter().filter_map(view).collect(),
                rules,
                step.free_bindings(),
            )
            .unwrap()
            .0,
        )
    };
    assert!(try_on("memory", rewrite) >= 60 && try_on("tricky", rewrite) >= 80 && try_on("language", rewrite) >= 50);
}

#[test]
fn emulated_subgroups() {
    let rewrite =
        |_: &Program, step: &Step| uses_subgroups(&step.code.module).then(|| emulate(&step.code.module, 32).unwrap());
    assert!(try_on("language", rewrite) + try_on("memory", rewrite) >= 8);
}

#[test]
fn verdicts_are_the_same_with_every_tensor_on_the_device() {
    let files = ["correct", "faulty"]
        .into_iter()
        .flat_map(|folder| std::fs::read_dir(format!("tests/kernels/{folder}")).unwrap());
    let mut cases: Vec<_> = files
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "toml"))
        .collect();
    cases.sort();
    for (path, method) in cases.iter().zip([Method::Auto, Method::Differences].into_iter().cycle()) {
        let run = |most_on_host| {
            let mut check = Check::case_file(path).unwrap().method(method).causes(false);
            check.spec.params = check.spec.params.pinned(&check.spec.params.points().unwrap().pop().unwrap());
            check.spec.settings.most_on_host = most_on_host;
            let case = check.run().unwrap().cases.remove(0);
            // What else is found of such a kernel differs from run to run.
            let is_unsteady = case.has(Kind::Race) || case.has(Kind::Nondeterministic);
            let grave = case
                .findings
                .iter()
                .filter(|finding| !finding.is_note() && !is_unsteady)
                .map(|finding| (finding.kind, finding.input.clone()));
            (case.outcome, grave.collect::<Vec<_>>())
        };
        assert_eq!(run(0), run(usize::MAX), "{}", path.display());
    }
}

#[test]
fn spans_lead_to_the_users_own_lines() {
    let positions = |case: &str| -> Vec<String> {
        let Check { spec, kind } = Check::case_file(format!("tests/kernels/reach/{case}.toml")).unwrap();
        let program = Program::new(&kind, &spec, &spec.params.points().unwrap()[0]).unwrap();
        let (module, source) = (&program.backward[0].code.module, &program.backward[0].source);
        let functions = module.functions.iter().map(|(_, function)| function).chain([&module.entry_points[0].function]);
        let spans = functions
            .flat_map(|function| function.expressions.iter().map(|(handle, _)| function.expressions.get_span(handle)));
        let position = |place: crate::error::place::Place| {
            place.position().map(|(file, line, column, text)| format!("{}:{line}:{column}:{text}", &file[20..]))
        };
        spans.filter_map(|span| position(source.place(span)?)).collect()
    };
    for (case, expected) in [
        ("import", "curves.wgsl:1:33:fn bump(v: f32) -> f32 { return exp(-v * v); }"),
        ("import", "import.wgsl:18:48:    dx[i] = -2.0 * x[i] * curves::bump(x[i]) * dy[i];"),
        ("glsl", "glsl_backward.comp:8:5:    if (i < cfg.n) dx[i] = cfg.gain * cos(x[i]) * dy[i];"),
        ("storage_pointer_argument", "storage_pointer_argument.wgsl:8:20:        let seen = atomicLoad(cell);"),
    ] {
        assert!(positions(case).iter().any(|found| found == expected), "{expected} in {:#?}", positions(case));
    }
}
