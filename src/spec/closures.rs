//! Validation for ops given as closures, where no shader says what a tensor holds.

use super::Spec;
use super::declaration::Role;
use crate::error::place::suggestion;
use crate::error::{Error, Result};
use crate::host::dtype::Dtype;
use crate::host::params::Params;
use crate::host::shape::element_count;

impl Spec {
    pub fn validate_tensors(&self, params: &Params, largest_buffer: usize) -> Result<()> {
        for (at, tensor) in self.tensors.iter().enumerate() {
            let (name, dtype) = (&tensor.name, tensor.dtype.unwrap_or(Dtype::F32));
            let size = element_count(&tensor.shape(params)?) * dtype.size();
            if self.tensors[..at].iter().any(|earlier| earlier.name == *name) {
                return Err(Error::case(format!("two tensors are called `{name}`")));
            } else if matches!(tensor.role, Role::Input | Role::Output) && !dtype.is_float() {
                return Err(Error::case(format!("`{name}` is differentiated, but holds {dtype}")));
            } else if size > largest_buffer {
                return Err(Error::limit(format!(
                    "`{name}` needs {size} bytes, but the device's largest buffer (max_page_size) is {largest_buffer}"
                )));
            }
        }
        Ok(())
    }

    pub fn validate_names(&self, method: &str, names: &[String]) -> Result<()> {
        let known = || self.read().map(|tensor| tensor.name.as_str());
        match names.iter().find(|name| !known().any(|known| known == *name)) {
            Some(name) => {
                Err(Error::case(format!("`{method}` names `{name}`, which is no input. {}", suggestion(name, known()))))
            }
            None => Ok(()),
        }
    }
}
