//! Writes a case down as a folder: a case file, its shaders, and the values that no `init` describes.

use std::path::{Path, PathBuf};

use safetensors::tensor::TensorView;
use toml::{Table, Value};

use super::case::{Binding, RecordedCase, Side, Step, listed};
use crate::error::{Error, Result};
use crate::host::params::Params;
use crate::spec::declaration::{Declaration, Expectation, Role};
use crate::spec::init::Init;
use crate::spec::settings::{Method, Settings};

/// Well within what file systems allow.
const LONGEST_STEM: usize = 80;

/// A name that every file system takes.
pub(super) fn file_stem(name: &str) -> String {
    let plain = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    Some(plain.take(LONGEST_STEM).collect::<String>()).filter(|stem| !stem.is_empty()).unwrap_or_else(|| "case".into())
}

/// Leaves out the keys that have no value.
fn table<const N: usize>(entries: [(&str, Option<Value>); N]) -> Table {
    entries.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
}

fn some(value: impl Into<Value>) -> Option<Value> {
    Some(value.into())
}

fn unless<T: PartialEq + Into<Value>>(value: T, default: T) -> Option<Value> {
    (value != default).then(|| value.into())
}

fn number(value: f64) -> Value {
    let whole = value as i64;
    if whole as f64 == value { whole.into() } else { value.into() }
}

struct Folder<'a> {
    path: &'a Path,
    seed: u64,
}

impl Folder<'_> {
    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path.join(name);
        let written = std::fs::create_dir_all(self.path).and_then(|()| std::fs::write(&path, contents));
        written.map_err(|error| Error::case(format!("cannot write {}: {error}", path.display())).caused_by(error))?;
        Ok(path)
    }

    /// `at` keeps the files of two tensors apart.
    fn init(&self, at: usize, tensor: &Declaration, init: &Init) -> Result<Value> {
        let bounds = init.bounds(&Params::default())?.map(number);
        let file = |ending: &str, contents: &[u8]| {
            let name = format!("{at}_{}.{ending}", file_stem(&tensor.name));
            self.write(&name, contents).map(|_| ("file", name.into()))
        };
        let (key, value) = match init {
            _ if tensor.raw => file("bin", &tensor.raw_bytes()?)?,
            Init::Permutation => return Ok("permutation".into()),
            Init::Normal(_) => ("normal", bounds.to_vec().into()),
            Init::Uniform(_) => ("uniform", bounds.to_vec().into()),
            Init::Integers(_) => ("integers", bounds.to_vec().into()),
            Init::LogUniform(_) => ("log_uniform", bounds.to_vec().into()),
            Init::Offsets(_) => ("offsets", bounds[1].clone()),
            _ => {
                let values = listed(tensor, self.seed)?;
                let view = TensorView::new(safetensors::Dtype::F64, vec![values.len()], bytemuck::cast_slice(&values));
                let bytes = view.and_then(|view| safetensors::serialize([("values", view)], None));
                file("safetensors", &bytes.map_err(Error::case)?)?
            }
        };
        Ok(table([(key, Some(value))]).into())
    }

    fn tensor(&self, at: usize, tensor: &Declaration) -> Result<Table> {
        let shape: Vec<i64> = tensor.shape(&Params::default())?.into_iter().map(|size| size as i64).collect();
        let (expect, reason) = match &tensor.expect {
            Some(Expectation::Fault(reason)) => (some("fault"), some(reason.as_str())),
            other => (other.as_ref().and(some("zero")), None),
        };
        let grad = tensor.grad.clone().filter(|_| !tensor.is_terminal);
        Ok(table([
            ("shape", some(shape).filter(|_| !(tensor.raw && tensor.init.is_some()))),
            ("dtype", if tensor.raw { some("raw") } else { tensor.dtype.and_then(|dtype| some(dtype.to_string())) }),
            ("init", tensor.init.as_ref().map(|init| self.init(at, tensor, init)).transpose()?),
            ("grad", grad.and_then(some)),
            ("grad_dtype", tensor.grad_dtype.and_then(|dtype| some(dtype.to_string()))),
            ("cotangent", some(1.0).filter(|_| tensor.is_terminal)),
            ("zeroed", unless(tensor.zeroed, false)),
            ("accumulates", unless(tensor.accumulates, false)),
            ("in_place", unless(tensor.in_place, false)),
            ("expect", expect),
            ("reason", reason),
            ("kinds", unless(tensor.excused_kinds.clone(), Vec::new())),
        ]))
    }
}

fn pass(step: &Step) -> Value {
    let binding = |Binding { variable, buffer, window, .. }: &Binding| {
        let ranged = |window: &std::ops::Range<usize>| {
            let (offset, size) = (some(window.start as i64), some(window.len() as i64));
            table([("buffer", some(buffer.as_str())), ("offset", offset), ("size", size)]).into()
        };
        (variable.clone(), window.as_ref().map_or_else(|| buffer.as_str().into(), ranged))
    };
    let params: Table = step.params.iter().map(|(name, value)| (name.clone(), number(*value))).collect();
    Value::from(table([
        ("entry", some(step.entry.as_str())),
        ("shader", some(step.file.as_str())),
        ("workgroups", some(step.workgroups.to_vec())),
        ("zeroes_workgroup_memory", unless(step.zeroes_workgroup_memory, true)),
        ("params", unless(params, Table::new())),
        ("bind", some(step.bindings.iter().map(binding).collect::<Table>())),
    ]))
}

fn check(settings: &Settings) -> Result<Table> {
    let usual = Settings::default();
    let whole = |value: u64| i64::try_from(value).map_err(|_| Error::case(format!("a case file cannot hold {value}")));
    Ok(table([
        ("seed", unless(whole(settings.seed)?, 0)),
        ("method", unless(settings.method.key(), Method::Auto.key())),
        ("precision", settings.precision.and_then(|precision| some(precision.key()))),
        ("builtins", unless(settings.builtins.clone(), usual.builtins)),
        ("rel_tol", settings.rel_tol.and_then(some)),
        ("detection_limit", settings.detection_limit.and_then(some)),
        ("max_unchecked", settings.max_unchecked.and_then(some)),
        ("max_forwards", settings.max_forwards.and_then(|most| some(whole(most).unwrap_or(i64::MAX)))),
        ("max_seconds", settings.max_time.and_then(|time| some(time.as_secs_f64()))),
        ("weights", unless(settings.weights as i64, usual.weights as i64)),
        ("special_values", unless(settings.special_values, usual.special_values)),
        ("sanitize", unless(settings.sanitize, usual.sanitize)),
        ("cotangent_range", settings.cotangent_range.and_then(|range| some(range.to_vec()))),
        ("beyond", unless(settings.beyond, usual.beyond)),
        ("subgroup_sizes", unless(settings.subgroup_sizes.clone(), usual.subgroup_sizes)),
        ("causes", unless(settings.causes, usual.causes)),
    ]))
}

impl RecordedCase {
    /// Returns the path of the case file.
    pub fn save(&self, path: &Path) -> Result<PathBuf> {
        let spec = self.spec();
        if !spec.given_weights.is_empty() {
            return Err(Error::case("a case file cannot hold a `weight` of your own; leave it out to save the case"));
        }
        let (folder, mut file) = (Folder { path, seed: spec.settings.seed }, Table::new());
        file.extend(unless(spec.guesses.clone(), Vec::new()).map(|guesses| ("guesses".into(), guesses)));
        let roles = [Role::Input, Role::Constant, Role::Output, Role::Scratch];
        for (section, role) in ["inputs", "constants", "outputs", "scratch"].into_iter().zip(roles) {
            let own = spec.tensors.iter().enumerate().filter(|(_, tensor)| tensor.role == role);
            let tensors = own.map(|(at, tensor)| Ok((tensor.name.clone(), folder.tensor(at, tensor)?.into())));
            file.extend(unless(tensors.collect::<Result<_>>()?, Table::new()).map(|all| (section.into(), all)));
        }
        for side in Side::ALL {
            file.extend(unless(self.steps(side).map(pass).collect(), Vec::new()).map(|all| (side.key().into(), all)));
        }
        file.extend(unless(check(&spec.settings)?, Table::new()).map(|check| ("check".into(), check)));
        for (name, text) in &self.launches.shaders {
            folder.write(name, &**text)?;
        }
        folder.write(&format!("{}.toml", file_stem(&spec.name)), file.to_string())
    }
}
