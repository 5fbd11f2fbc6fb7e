//! The values of one case's params.

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;

/// The value of a param.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum ParamValue {
    /// A flag.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// Any other number.
    Float(f64),
}

impl ParamValue {
    /// The value as a number, with `true` as 1.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Bool(flag) => flag.into(),
            Self::Int(whole) => whole as f64,
            Self::Float(number) => number,
        }
    }
}

impl fmt::Display for ParamValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Int(whole) => write!(f, "{whole}"),
            Self::Float(number) => write!(f, "{number:?}"),
        }
    }
}

/// The params of one case, in the order in which they were declared.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Params(pub(crate) IndexMap<String, ParamValue>);

impl Params {
    /// The value of a param, if there is one of that name.
    pub fn get(&self, name: &str) -> Option<ParamValue> {
        self.0.get(name).copied()
    }

    /// The value of a param as a size.
    ///
    /// # Panics
    /// If there is no such param, or it is not a whole number of at least zero.
    pub fn size(&self, name: &str) -> usize {
        match self.get(name) {
            Some(ParamValue::Int(whole)) if whole >= 0 => whole as usize,
            other => panic!("the param `{name}` is not a size: it is {other:?}"),
        }
    }

    /// Every name with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, ParamValue)> {
        self.0.iter().map(|(name, value)| (name.as_str(), *value))
    }
}

impl fmt::Display for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(", "))
    }
}
