//! Makes steps of the shaders that gradprobe itself puts around a case's passes.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use crate::adapters::wgsl::code::Code;
use crate::adapters::wgsl::program::{Resource, Step};
use crate::adapters::wgsl::uniforms::Filled;
use crate::error::place::Source;
use crate::error::{Error, Result};
use crate::shader::files::{Files, Surroundings};
use crate::shader::reflect::variables;
use crate::shader::source::{Parsed, validate};
use crate::spec::wgsl::Pass;

const WORKGROUP: usize = 64;
/// Workgroups along x. Further ones go along y, and both stay within what every adapter allows.
const ROW: usize = 1 << 14;

static PASS: LazyLock<Pass> = LazyLock::new(|| Pass { is_generated: true, ..Pass::new("gradprobe_layout") });

/// Parses each shader once.
#[derive(Default)]
pub(super) struct Generator(HashMap<String, (Rc<Parsed>, Rc<Code>)>);

impl Generator {
    /// Calls the `run` of `code` with each number below `threads`, and a few more. `resources` go by their bindings.
    pub fn step<'a>(&mut self, name: &str, code: &str, threads: usize, resources: &[Resource]) -> Result<Step<'a>> {
        let text = format!(
            "{code}\n@compute @workgroup_size({WORKGROUP})\nfn {}(@builtin(global_invocation_id) id: vec3u) {{ run(id.y * {}u + id.x); }}",
            PASS.entry,
            ROW * WORKGROUP
        );
        if !self.0.contains_key(&text) {
            let shader = Source::new(name, &text);
            let source = Parsed::wgsl(&shader, &mut Files::new(&shader, &Surroundings::default())?)?;
            let info = validate(&source.module).map_err(Error::shader)?;
            let code = Code::original(source.module.clone(), info, text.clone());
            self.0.insert(text.clone(), (source.into(), code.into()));
        }
        let ((source, code), groups) = (self.0[&text].clone(), threads.div_ceil(WORKGROUP));
        let bindings = variables(&code.module, &code.info, 0).map_err(Error::shader)?.into_iter().map(|variable| {
            let resource = resources[variable.binding as usize].clone();
            (variable, resource)
        });
        Ok(Step {
            pass: &PASS,
            bindings: bindings.collect(),
            code,
            workgroups: [groups.min(ROW), groups.div_ceil(ROW), 1].map(|count| count as u32),
            is_small: false,
            is_optional: false,
            source,
            filled: Filled::default(),
        })
    }
}

pub(super) fn words(words: &[u32]) -> Resource {
    Resource::Bytes(bytemuck::cast_slice(words).into())
}
