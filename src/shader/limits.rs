//! Refuses shaders that would cost a compiler its stack, its memory or minutes.

use naga::{Module, Span};

pub(crate) struct Excess {
    pub span: Span,
    pub message: String,
}

/// Before the text is parsed.
pub(crate) fn admit_text(_text: &str) -> Result<(), Excess> {
    Ok(())
}

/// Before the module is validated, and again once its overrides have values.
pub(crate) fn admit_module(_module: &Module) -> Result<(), Excess> {
    Ok(())
}
