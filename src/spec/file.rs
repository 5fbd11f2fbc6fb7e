//! Reads a case file into the same description that the Rust builder makes.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::declaration::{Declaration, Expectation, Role};
use super::expr::Expr;
use super::init::Init;
use super::loss::Loss;
use super::params::Param;
use super::settings::{Arithmetic, Method, Settings};
use super::wgsl::{Insert, Pass, Shader, Wgsl, Window};
use super::{Replay, Spec};
use crate::error::Result;
use crate::error::place::{Place, Source, suggestion};
use crate::host::dtype::Dtype;

type Table<T> = IndexMap<Spanned<String>, T>;
type List = Vec<Spanned<Value>>;
/// Not pairs, whose surplus serde would drop.
type Replacements = Vec<Spanned<List>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CaseFile {
    shader: Option<Spanned<PathBuf>>,
    prelude: Vec<Spanned<PathBuf>>,
    include: Vec<Spanned<PathBuf>>,
    defines: Table<Spanned<Value>>,
    replace: Replacements,
    params: Table<Spanned<Value>>,
    inputs: Table<BufferTable>,
    constants: Table<BufferTable>,
    outputs: Table<BufferTable>,
    scratch: Table<BufferTable>,
    forward: Vec<PassTable>,
    backward: Vec<PassTable>,
    surrogate: Vec<PassTable>,
    double_backward: Vec<PassTable>,
    check: Option<Spanned<CheckTable>>,
    guesses: Vec<String>,
    may_alias: Vec<Spanned<Vec<String>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BufferTable {
    shape: Option<List>,
    init: Option<Spanned<Value>>,
    dtype: Option<Spanned<String>>,
    grad: Option<Spanned<String>>,
    grad_dtype: Option<Spanned<String>>,
    cotangent: Option<Spanned<f64>>,
    grad_scale: Option<Spanned<Value>>,
    loss: Option<Spanned<String>>,
    zeroed: Option<Spanned<bool>>,
    in_place: Option<Spanned<bool>>,
    expect: Option<Spanned<String>>,
    reason: Option<Spanned<String>>,
    kinds: Option<Spanned<Vec<String>>>,
    accumulates: Option<Spanned<bool>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PassTable {
    entry: Spanned<String>,
    shader: Option<Spanned<PathBuf>>,
    threads: Option<List>,
    workgroups: Option<List>,
    #[serde(default)]
    bind: IndexMap<String, Spanned<Value>>,
    #[serde(default)]
    params: IndexMap<String, Spanned<Value>>,
    #[serde(default)]
    unused: Vec<String>,
    zeroes_workgroup_memory: Option<bool>,
    #[serde(default)]
    defines: Table<Spanned<Value>>,
    #[serde(default)]
    replace: Replacements,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckTable {
    precision: Option<Spanned<String>>,
    #[serde(default)]
    builtins: Vec<String>,
    rel_tol: Option<f64>,
    detection_limit: Option<f64>,
    max_unchecked: Option<f64>,
    max_forwards: Option<u64>,
    max_seconds: Option<Spanned<f64>>,
    weights: Option<usize>,
    seed: Option<u64>,
    special_values: Option<bool>,
    sanitize: Option<bool>,
    shrink: Option<bool>,
    cotangent_range: Option<Vec<f64>>,
    beyond: Option<bool>,
    #[serde(default)]
    subgroup_sizes: Vec<u32>,
    causes: Option<bool>,
    method: Option<Spanned<String>>,
}

struct Reader<'a> {
    source: Arc<Source>,
    folder: &'a Path,
}

/// `path` names the case, and is what its other paths are relative to.
pub(crate) fn parse(source: Source, path: &Path) -> Result<(Spec, Wgsl)> {
    let reader = Reader { source: Arc::new(source), folder: path.parent().unwrap_or(Path::new("")) };
    let file: CaseFile = toml::from_str(&reader.source.text).map_err(|error| {
        let span = error.span().unwrap_or(0..0);
        let message = with_brackets(&reader.source.text, &span, error.message());
        Place::new(&reader.source, span)
            .error(message.unwrap_or_else(|| with_suggestion(error.message())))
            .caused_by(error)
    })?;

    let mut spec = Spec::new(path.file_stem().unwrap_or_default().to_string_lossy());
    spec.place = Place::new(&reader.source, 0..0);
    spec.guesses.clone_from(&file.guesses);
    // A leading dash would read as a flag.
    let argument = if path.to_string_lossy().starts_with('-') { Path::new(".").join(path) } else { path.into() };
    spec.replay = Replay::Command(vec!["check".into(), argument.to_string_lossy().into()]);
    for (name, value) in &file.params {
        spec.params.0.insert(name.get_ref().clone(), reader.param(name, value)?);
    }
    for pair in &file.may_alias {
        let place = reader.place(pair);
        let names = pair.get_ref().clone().try_into().map_err(|_| place.error("`may_alias` lists pairs of buffers"))?;
        spec.aliases.push((names, place));
    }
    let roles = [
        (Role::Input, &file.inputs),
        (Role::Constant, &file.constants),
        (Role::Output, &file.outputs),
        (Role::Scratch, &file.scratch),
    ];
    for (role, tables) in roles {
        for (name, table) in tables {
            spec.tensors.push(reader.declaration(role, name, table)?);
        }
    }
    if let Some(table) = &file.check {
        reader.settings(table, &mut spec.settings)?;
    }
    let passes = |tables: &[PassTable]| tables.iter().map(|table| reader.pass(table)).collect::<Result<Vec<_>>>();
    let kind = Wgsl {
        fix: None,
        shader: file.shader.as_ref().map(|path| reader.shader(path)),
        prelude: file.prelude.iter().map(|path| reader.shader(path)).collect(),
        include: file.include.iter().map(|path| (reader.folder.join(path.get_ref()), reader.place(path))).collect(),
        defines: reader.defines(&file.defines)?,
        replacements: reader.replacements(&file.replace)?,
        forward: passes(&file.forward)?,
        backward: passes(&file.backward)?,
        surrogate: passes(&file.surrogate)?,
        double_backward: passes(&file.double_backward)?,
    };
    Ok((spec, kind))
}

/// For a header with one pair of brackets too few or too many, of which serde knows only the type.
fn with_brackets(text: &str, span: &Range<usize>, message: &str) -> Option<String> {
    let line = text.get(..span.start)?.rfind('\n').map_or(0, |at| at + 1);
    let (header, _) = text[line..].trim_start().strip_prefix('[')?.split_once(']')?;
    let name = header.trim_start_matches('[').trim();
    match (["forward", "backward", "surrogate", "double_backward"].contains(&name), header.starts_with('[')) {
        _ if !message.starts_with("invalid type") && !message.starts_with("duplicate key") => None,
        (true, false) => Some(format!("write `[[{name}]]`, with two pairs of brackets: there may be several passes")),
        (false, true) => Some(format!("write `[{name}]`, with one pair of brackets: only passes have two")),
        _ => None,
    }
}

/// serde lists the keys that it expected, in backticks after the one that it did not.
fn with_suggestion(message: &str) -> String {
    let Some((unknown, expected)) =
        message.strip_prefix("unknown field `").and_then(|rest| rest.rsplit_once("`, expected"))
    else {
        return message.into();
    };
    format!("unknown key `{unknown}`. {}", suggestion(unknown, expected.split('`').skip(1).step_by(2)))
}

impl Reader<'_> {
    fn place<T>(&self, spanned: &Spanned<T>) -> Place {
        Place::new(&self.source, spanned.span())
    }

    fn shader(&self, path: &Spanned<PathBuf>) -> Shader {
        Shader::path(self.folder.join(path.get_ref())).at(self.place(path))
    }

    fn expr(&self, value: &Value, place: &Place) -> Result<Expr> {
        let expr = match value {
            Value::Integer(whole) => Expr::from(*whole),
            Value::Float(number) => Expr::from(*number),
            Value::Boolean(flag) => Expr::from(*flag),
            Value::String(text) => Expr::from(text.as_str()),
            other => {
                return Err(
                    place.error(format!("expected a number or an expression in quotes, found {}", other.type_str()))
                );
            }
        };
        Ok(expr.at(place.clone()))
    }

    fn insert(&self, value: &Spanned<Value>) -> Result<Insert> {
        let place = self.place(value);
        let Value::Table(table) = value.get_ref() else { return self.expr(value.get_ref(), &place).map(Insert::Value) };
        match table.get("text").and_then(Value::as_str).filter(|_| table.len() == 1) {
            Some(text) => Ok(Insert::Text(text.into(), place)),
            None => Err(place.error("text is written as { text = \"f32\" }")),
        }
    }

    fn defines(&self, table: &Table<Spanned<Value>>) -> Result<IndexMap<String, Insert>> {
        table.iter().map(|(name, value)| Ok((name.get_ref().clone(), self.insert(value)?))).collect()
    }

    fn replacements(&self, list: &Replacements) -> Result<Vec<(String, Insert)>> {
        let pair = |entry: &Spanned<List>| match &entry.get_ref()[..] {
            [text, value] if let Some(text) = text.get_ref().as_str() => Ok((text.into(), self.insert(value)?)),
            _ => {
                Err(self.place(entry).error("an entry of `replace` is a text and its value, as in [\"{}\", \"rows\"]"))
            }
        };
        list.iter().map(pair).collect()
    }

    fn list(&self, list: &List) -> Result<Vec<Expr>> {
        list.iter().map(|value| self.expr(value.get_ref(), &self.place(value))).collect()
    }

    fn list_or_one(&self, value: &Spanned<Value>) -> Result<Vec<Expr>> {
        let items = value.get_ref().as_array().map_or(std::slice::from_ref(value.get_ref()), Vec::as_slice);
        items.iter().map(|item| self.expr(item, &self.place(value))).collect()
    }

    fn param(&self, name: &Spanned<String>, value: &Spanned<Value>) -> Result<Param> {
        let Some(table) = value.get_ref().as_table() else {
            let values = self.list_or_one(value)?;
            return Ok(Param { varied: values.len() != 1, values, range: None, place: self.place(name) });
        };
        match table.get("range").and_then(Value::as_array).map(Vec::as_slice) {
            Some(&[Value::Integer(low), Value::Integer(high)]) if table.len() == 1 => {
                Ok(Param::range(low..=high, self.place(value)))
            }
            _ if !table.contains_key("range") => Err(self.place(name).error(format!(
"`{}` is read as a param, which is a number, an expression, a list or {{ range = [lo, hi] }}. Keys such as `defines` go at the top of the file, above `[params]`", name.get_ref()))),
_ => Err(self.place(value).error("a range is written `{ range = [lo, hi] }`, with two whole numbers")),
        }
    }

    fn choice<T: Copy>(&self, key: &str, text: &Spanned<String>, choices: &[(&str, T)]) -> Result<T> {
        let chosen =
            choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.get_ref())).map(|(_, value)| *value);
        let names = choices.iter().map(|(name, _)| *name);
        chosen.ok_or_else(|| {
            self.place(text).error(format!(
                "`{key}` cannot be `{}`. {}",
                text.get_ref(),
                suggestion(&text.get_ref().to_lowercase(), names)
            ))
        })
    }

    fn declaration(&self, role: Role, name: &Spanned<String>, table: &BufferTable) -> Result<Declaration> {
        use Role::{Constant, Input, Output, Scratch};
        let keys: [(&str, Option<_>, &[Role]); 12] = [
            ("grad_scale", table.grad_scale.as_ref().map(Spanned::span), &[Input]),
            ("loss", table.loss.as_ref().map(Spanned::span), &[Output]),
            ("kinds", table.kinds.as_ref().map(Spanned::span), &[Input]),
            ("accumulates", table.accumulates.as_ref().map(Spanned::span), &[Input]),
            ("cotangent", table.cotangent.as_ref().map(Spanned::span), &[Output]),
            ("init", table.init.as_ref().map(Spanned::span), &[Input, Constant, Scratch]),
            ("grad", table.grad.as_ref().map(Spanned::span), &[Input, Output]),
            ("grad_dtype", table.grad_dtype.as_ref().map(Spanned::span), &[Input, Output]),
            ("zeroed", table.zeroed.as_ref().map(Spanned::span), &[Input, Output, Scratch]),
            ("in_place", table.in_place.as_ref().map(Spanned::span), &[Input, Constant, Output]),
            ("expect", table.expect.as_ref().map(Spanned::span), &[Input]),
            ("reason", table.reason.as_ref().map(Spanned::span), &[Input]),
        ];
        if let Some((key, Some(span), _)) =
            keys.into_iter().find(|(_, span, roles)| span.is_some() && !roles.contains(&role))
        {
            let section = ["inputs", "constants", "outputs", "scratch"][role as usize];
            return Err(Place::new(&self.source, span).error(format!("the key `{key}` does not apply to [{section}]")));
        }
        let types = [
            ("f32", Dtype::F32),
            ("f16", Dtype::F16),
            ("bf16", Dtype::Bf16),
            ("f64", Dtype::F64),
            ("u32", Dtype::U32),
            ("i32", Dtype::I32),
        ];
        let raw = matches!(role, Constant | Scratch)
            && table.dtype.as_ref().is_some_and(|dtype| dtype.get_ref().eq_ignore_ascii_case("raw"));
        let expect = match &table.expect {
            Some(expect) if self.choice("expect", expect, &[("fault", true), ("zero", false)])? => {
                let reason = table
                    .reason
                    .as_ref()
                    .ok_or_else(|| self.place(expect).error("`expect = \"fault\"` needs a `reason`"))?;
                Some(Expectation::Fault(reason.get_ref().clone()))
            }
            other => other.as_ref().map(|_| Expectation::Zero),
        };
        let shape = match &table.shape {
            Some(shape) => self.list(shape)?,
            None if raw && (role == Constant || table.init.is_some()) => Vec::new(),
            None => {
                return Err(self
                    .place(name)
                    .error(format!("`{}` needs a `shape`; a scalar has `shape = []`", name.get_ref())));
            }
        };
        let declaration = Declaration {
            name: name.get_ref().clone(),
            is_terminal: false,
            grad_scale: table
                .grad_scale
                .as_ref()
                .map(|scale| self.expr(scale.get_ref(), &self.place(scale)))
                .transpose()?,
            loss: table.loss.as_ref().map(|text| Loss { text: text.get_ref().clone(), place: self.place(text) }),
            role,
            shape,
            init: table.init.as_ref().map(|init| self.init(init.get_ref(), &self.place(init))).transpose()?,
            dtype: table
                .dtype
                .as_ref()
                .filter(|_| !raw)
                .map(|dtype| self.choice("dtype", dtype, &types))
                .transpose()?,
            raw,
            grad: table.grad.as_ref().map(|grad| grad.get_ref().clone()),
            grad_dtype: table
                .grad_dtype
                .as_ref()
                .map(|dtype| self.choice("grad_dtype", dtype, &types[..4]))
                .transpose()?,
            zeroed: [&table.zeroed, &table.accumulates].into_iter().flatten().any(|flag| *flag.get_ref()),
            accumulates: table.accumulates.as_ref().is_some_and(|flag| *flag.get_ref()),
            excused_kinds: table.kinds.as_ref().map(|kinds| kinds.get_ref().clone()).unwrap_or_default(),
            in_place: table.in_place.as_ref().is_some_and(|flag| *flag.get_ref()),
            expect,
            place: self.place(name),
            init_place: table.init.as_ref().map(|init| self.place(init)),
        };
        if let Some(loss) = table.loss.as_ref().filter(|_| table.grad.is_some() || table.cotangent.is_some()) {
            return Err(self.place(loss).error("`loss` stands in place of `grad` and `cotangent`; leave those out"));
        }
        match &table.cotangent {
            None if table.loss.is_some() => Ok(declaration.terminal()),
            None => Ok(declaration),
            Some(one) if *one.get_ref() == 1.0 && table.grad.is_none() => Ok(declaration.terminal()),
            Some(other) => Err(self.place(other).error("`cotangent` can only be 1, and stands in place of `grad`")),
        }
    }

    fn init(&self, init: &Value, place: &Place) -> Result<Init> {
        const KEYS: [&str; 8] = ["offsets", "normal", "uniform", "integers", "log_uniform", "values", "file", "key"];
        let malformed = || {
            place.error("`init` is \"permutation\", or one of { normal = [mean, sd] }, { uniform = [lo, hi] }, { integers = [lo, hi] }, { log_uniform = [lo, hi] }, { offsets = total }, { values = [...] } and { file = \"...\", key = \"...\" }")
        };
        if init.as_str() == Some("permutation") {
            return Ok(Init::Permutation);
        }
        let mut table = init.as_table().ok_or_else(malformed)?.clone();
        if let Some(unknown) = table.keys().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(place.error(format!("unknown key `{unknown}`. {}", suggestion(unknown, KEYS))));
        }
        let key = table.remove("key");
        let entries: Vec<_> = table.iter().map(|(name, value)| (name.as_str(), value)).collect();
        let pair = |items: &[Value]| match items {
            [a, b] => Ok([self.expr(a, place)?, self.expr(b, place)?]),
            _ => Err(malformed()),
        };
        let number = |value: &Value| {
            value.as_float().or(value.as_integer().map(|whole| whole as f64)).or(value.as_bool().map(f64::from))
        };
        match (entries.as_slice(), key) {
            ([("normal", Value::Array(items))], None) => pair(items).map(Init::Normal),
            ([("uniform", Value::Array(items))], None) => pair(items).map(Init::Uniform),
            ([("integers", Value::Array(items))], None) => pair(items).map(Init::Integers),
            ([("log_uniform", Value::Array(items))], None) => pair(items).map(Init::LogUniform),
            ([("offsets", total)], None) => Ok(Init::Offsets([0.into(), self.expr(total, place)?])),
            ([("values", Value::Array(items))], None) => items
                .iter()
                .map(number)
                .collect::<Option<_>>()
                .map(Init::Values)
                .ok_or_else(|| place.error("`values` is a flat list of numbers")),
            ([("file", Value::String(path))], None) => Ok(Init::File { path: self.folder.join(path), key: None }),
            ([("file", Value::String(path))], Some(Value::String(key))) => {
                Ok(Init::File { path: self.folder.join(path), key: Some(key) })
            }
            _ => Err(malformed()),
        }
    }

    fn binding(&self, target: &Spanned<Value>) -> Result<(String, Option<Window>)> {
        let place = self.place(target);
        let is_known = |key: &String| ["buffer", "offset", "size"].contains(&key.as_str());
        match target.get_ref() {
            Value::String(buffer) => Ok((buffer.clone(), None)),
            Value::Table(table)
                if table.keys().all(is_known)
                    && let Some(Value::String(buffer)) = table.get("buffer") =>
            {
                let bytes = |key| table.get(key).map(|value| self.expr(value, &place)).transpose();
                Ok((
                    buffer.clone(),
                    Some(Window { offset: bytes("offset")?.unwrap_or(0.into()), size: bytes("size")? }),
                ))
            }
            _ => Err(place
                .error("a variable is bound to a buffer's name, or to { buffer = \"b\", offset = 256, size = 64 }")),
        }
    }

    fn pass(&self, table: &PassTable) -> Result<Pass> {
        let mut pass = Pass::new(table.entry.get_ref());
        pass.place = self.place(&table.entry);
        pass.shader = table.shader.as_ref().map(|path| self.shader(path));
        pass.threads = table.threads.as_ref().map(|list| self.list(list)).transpose()?;
        pass.workgroups = table.workgroups.as_ref().map(|list| self.list(list)).transpose()?;
        for (variable, target) in &table.bind {
            let (buffer, window) = self.binding(target)?;
            pass.bind.insert(variable.clone(), buffer);
            pass.windows.extend(window.map(|window| (variable.clone(), window)));
        }
        pass.unused = table.unused.clone();
        pass.zeroes_workgroup_memory = table.zeroes_workgroup_memory;
        pass.defines = self.defines(&table.defines)?;
        pass.replacements = self.replacements(&table.replace)?;
        for (name, value) in &table.params {
            // A matrix may be written column by column.
            let items = value.get_ref().as_array().map_or(std::slice::from_ref(value.get_ref()), Vec::as_slice);
            let flat = items.iter().flat_map(|item| item.as_array().map_or(std::slice::from_ref(item), Vec::as_slice));
            pass.params
                .insert(name.clone(), flat.map(|item| self.expr(item, &self.place(value))).collect::<Result<_>>()?);
        }
        Ok(pass)
    }

    fn settings(&self, spanned: &Spanned<CheckTable>, settings: &mut Settings) -> Result<()> {
        let table = spanned.get_ref();
        let duration = |seconds: &Spanned<f64>| {
            Duration::try_from_secs_f64(*seconds.get_ref()).map_err(|error| self.place(seconds).error(error))
        };
        let methods = [Method::Auto, Method::Tangents, Method::Differences].map(|method| (method.key(), method));
        let precisions = [Arithmetic::Tf32, Arithmetic::F16, Arithmetic::Bf16].map(|coarse| (coarse.key(), coarse));
        *settings = Settings {
            method: table
                .method
                .as_ref()
                .map_or(Ok(settings.method), |method| self.choice("method", method, &methods))?,
            precision: table.precision.as_ref().map(|text| self.choice("precision", text, &precisions)).transpose()?,
            builtins: table.builtins.clone(),
            rel_tol: table.rel_tol,
            detection_limit: table.detection_limit,
            max_unchecked: table.max_unchecked,
            max_forwards: table.max_forwards,
            max_time: table.max_seconds.as_ref().map(duration).transpose()?,
            weights: table.weights.unwrap_or(settings.weights),
            seed: table.seed.unwrap_or(settings.seed),
            special_values: table.special_values.unwrap_or(settings.special_values),
            sanitize: table.sanitize.unwrap_or(settings.sanitize),
            shrink: table.shrink.unwrap_or(settings.shrink),
            cotangent_range: table.cotangent_range.clone().map(|ends| ends.try_into().unwrap_or([f64::NAN; 2])),
            beyond: table.beyond.unwrap_or(settings.beyond),
            subgroup_sizes: table.subgroup_sizes.clone(),
            causes: table.causes.unwrap_or(settings.causes),
            ..settings.clone()
        };
        let Some((key, message)) = settings.flaw(0) else { return Ok(()) };
        let start = spanned.span().start;
        let at = start + self.source.text[start..].find(key).unwrap_or(0);
        Err(Place::new(&self.source, at..at + key.len()).error(message))
    }
}
