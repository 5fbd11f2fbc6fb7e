//! The `#` lines of WGSL, as naga_oil and its relatives write them.
//!
//! naga_oil's own composer goes through naga's IR, module by module: its spans do not lead back to the files, and it
//! stops at what naga refuses. So modules are linked as text, and only the grammar of `#import` is naga_oil's.

mod conditions;
mod defines;
mod imports;
mod modules;

use self::conditions::select;
use self::defines::Defines;
use self::imports::Linker;
use super::files::Files;
use super::text::Text;
use crate::error::Result;
use crate::error::place::Source;

pub(super) use self::imports::plain_names;

/// The shader with its prelude and all that it imports, as plain WGSL.
pub(super) fn preprocess(shader: &Source, files: &mut Files) -> Result<Text> {
    let (root, mut defines, mut units) = (files.open(shader)?, Defines::new(&files.around.defines), Vec::new());
    let prelude = (0..files.prelude.len()).map(|number| files.open_prelude(number)).collect::<Result<Vec<_>>>()?;
    for (number, text) in prelude.iter().enumerate() {
        if !files.prelude[number].is_taken && modules::import_path(text).is_none() {
            units.push((Some(number), select(text, &mut defines)?));
        }
    }
    units.push((None, select(&root, &mut defines)?));
    let linked = Linker::new(files, &prelude, &mut defines).link(units)?;
    defines.substitute(linked)
}
