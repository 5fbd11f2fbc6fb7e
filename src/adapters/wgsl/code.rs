//! The code of a step. All steps that launch the same kernel share it, and with it all that is made of it.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use naga::Module;
use naga::valid::ModuleInfo;

use crate::error::with_causes;
use crate::shader::source::validate;

pub(crate) struct Code {
    /// Only one entry point, with its overrides resolved.
    pub module: Module,
    pub info: ModuleInfo,
    /// Tells this module from every other.
    pub identity: String,
    /// False if `module` is a rewrite of the user's shader.
    pub is_original: bool,
    made: RefCell<HashMap<String, Rc<dyn Any>>>,
}

impl Code {
    pub fn original(module: Module, info: ModuleInfo, identity: String) -> Self {
        Self { module, info, identity, is_original: true, made: RefCell::default() }
    }

    /// `label` tells this rewrite from all others.
    pub fn rewritten(&self, label: &str, module: Module) -> Result<Rc<Self>, String> {
        let info = validate(&module)
            .map_err(|error| format!("naga refuses the rewritten shader: {}", with_causes(error.as_inner())))?;
        Ok(Self { is_original: false, ..Self::original(module, info, format!("{label} {}", self.identity)) }.into())
    }

    /// Calls `make` only the first time that it is given this `label`.
    pub fn once<T: Clone + 'static>(&self, label: &str, make: impl FnOnce() -> T) -> T {
        if let Some(known) = self.made.borrow().get(label).and_then(|known| known.downcast_ref::<T>()) {
            return known.clone();
        }
        let made = make();
        self.made.borrow_mut().insert(label.into(), Rc::new(made.clone()));
        made
    }
}
