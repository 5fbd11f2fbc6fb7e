//! The `#` lines of WGSL, as naga_oil and its relatives write them.
//!
//! naga_oil's own composer goes through naga's IR, module by module: its spans do not lead back to the files, and it
//! stops at what naga refuses. So modules are linked as text.

mod conditions;
mod defines;
mod import_line;
mod imports;
mod modules;

use self::conditions::select;
use self::defines::Defines;
use self::imports::Linker;
pub(super) use self::imports::plain_names;
use super::files::Files;
use super::text::Text;
use crate::error::Result;
use crate::error::place::Source;

/// The shader with its prelude and all that it imports, as plain WGSL, and the imports that were not found.
pub(super) fn preprocess(shader: &Source, files: &mut Files) -> Result<(Text, Vec<String>)> {
    let (root, mut defines, mut units) = (files.open(shader)?, Defines::new(files.around), Vec::new());
    let prelude = (0..files.prelude.len()).map(|number| files.open_prelude(number)).collect::<Result<Vec<_>>>()?;
    for (number, text) in prelude.iter().enumerate() {
        if !files.prelude[number].is_taken && modules::import_path(text).is_none() {
            units.push((Some(number), select(text, &mut defines)?));
        }
    }
    units.push((None, select(&root, &mut defines)?));
    let (linked, absent) = Linker::new(files, &prelude, &mut defines).link(units)?;
    Ok((defines.substitute(linked)?, absent))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::error::place::Source;
    use crate::shader::files::{Files, Surroundings};
    use crate::shader::source::Parsed;

    const PIECES: &str = "\n|\n|\r| |#|#if |#ifdef |#else |#elif |#endif|#define |#undef |#import |#include |#define_import_path \
        |#{|{|}|{}|(|)|A|A|m|m::|::|f|\"|/*|*/|//|é|1|&&|==|!|defined|,|;| as |enable |fn |const |var<|>|struct |:|.|@|=";

    fn soup() -> impl Strategy<Value = String> {
        prop::collection::vec(prop::sample::select(PIECES.split('|').collect::<Vec<_>>()), 0..14)
            .prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_parses_or_is_refused_by_name(shader in soup(), module in soup(), value in soup()) {
            let around = Surroundings {
                prelude: vec![Source::new("absent/m.wgsl", &format!("const f = 1;\n{module}"))],
                replacements: vec![("{}".into(), value.clone()); 2],
                defines: [("A".into(), value)].into(),
                ..Surroundings::default()
            };
            let shader = Source::new("absent/op.wgsl", &shader);
            if let Err(error) = Parsed::wgsl(&shader, &mut Files::new(&shader, &around).unwrap()) {
                prop_assert!(error.to_string().contains(".wgsl"), "{error}");
            }
        }
    }
}
