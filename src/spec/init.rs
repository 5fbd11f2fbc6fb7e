//! The values that a buffer starts with.

use std::path::PathBuf;
use std::sync::Arc;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::expr::Expr;
use super::tensor_file;
use crate::error::{Error, Result};
use crate::host::domain::Domain;
use crate::host::dtype::Dtype;
use crate::host::hash::stream;
use crate::host::params::Params;
use crate::host::shape::element_count;
use crate::host::values::Values;

#[derive(Debug, Clone)]
pub(crate) enum Init {
    Normal([Expr; 2]),
    Uniform([Expr; 2]),
    Integers([Expr; 2]),
    LogUniform([Expr; 2]),
    Permutation,
    Values(Arc<[f64]>),
    File { path: PathBuf, key: Option<String> },
}

impl Default for Init {
    fn default() -> Self {
        Self::Normal([0.into(), 1.into()])
    }
}

impl Init {
    /// The distribution's two numbers, as they were written.
    pub fn expressions(&self) -> &[Expr] {
        match self {
            Self::Normal(pair) | Self::Uniform(pair) | Self::Integers(pair) | Self::LogUniform(pair) => pair,
            Self::Permutation | Self::Values(_) | Self::File { .. } => &[],
        }
    }

    /// The distribution's two numbers, checked.
    pub fn bounds(&self, params: &Params) -> Result<[f64; 2]> {
        let pair @ [_, _] = self.expressions() else {
            return Ok([0.0; 2]);
        };
        let [a, b] = [pair[0].number(params)?, pair[1].number(params)?];
        let (holds, rule) = match self {
            Self::Normal(_) => (b >= 0.0, "`normal` takes a mean and a standard deviation that is not negative"),
            Self::Uniform(_) => (a <= b, "`uniform` takes the lower bound first"),
            Self::Integers(_) => (
                a < b && a.fract() == 0.0 && b.fract() == 0.0,
                "`integers` takes whole numbers, the first below the second, which is excluded",
            ),
            _ => (0.0 < a && a <= b, "`log_uniform` takes two positive bounds, the lower first"),
        };
        if holds { Ok([a, b]) } else { Err(Error::case(format!("{rule}; got [{a}, {b}]"))) }
    }

    /// Each buffer has its own stream, so that adding one changes no other.
    pub fn generate(&self, name: &str, shape: &[usize], dtype: Dtype, params: &Params, seed: u64) -> Result<Values> {
        let (len, [a, b]) = (element_count(shape), self.bounds(params)?);
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(stream(0, name).into());
        match self {
            Self::Normal(_) | Self::Uniform(_) | Self::LogUniform(_) if !dtype.is_float() => Err(Error::case(format!(
                "`{name}` holds {dtype}, so its `init` must be `integers`, `permutation`, `values` or a file"
            ))),
            Self::Normal(_) => stored(dtype, len, |_| a + b * rng.sample::<f64, _>(StandardNormal)),
            Self::Uniform(_) => stored(dtype, len, |_| a + (b - a) * rng.random::<f64>()),
            Self::Integers(_) => stored(dtype, len, |_| (a + (b - a) * rng.random::<f64>()).floor().min(b - 1.0)),
            Self::LogUniform(_) => stored(dtype, len, |_| a * (b / a).powf(rng.random())),
            Self::Permutation => {
                let mut order: Vec<u32> = (0..len as u32).collect();
                order.shuffle(&mut rng);
                stored(dtype, len, |index| order[index].into())
            }
            Self::Values(values) if values.len() == len => stored(dtype, len, |index| values[index]),
            Self::Values(values) => {
                Err(Error::case(format!("`{name}` has {} values, but its shape {shape:?} holds {len}", values.len())))
            }
            Self::File { path, key } => {
                let values = tensor_file::read(path, key.as_deref(), shape)?;
                stored(dtype, len, |index| values[index]).map_err(|error| error.within(path.display()))
            }
        }
    }

    /// The special values that this could have given.
    pub fn domain(&self, dtype: Dtype, params: &Params) -> Result<Domain> {
        let [a, b] = self.bounds(params)?;
        Ok(match self {
            Self::Normal(_) if b > 0.0 => Domain::normal(a, b, dtype),
            Self::Uniform(_) | Self::LogUniform(_) if a < b => {
                Domain::between(a, b, matches!(self, Self::LogUniform(_)), dtype)
            }
            _ => Domain::default(),
        })
    }
}

/// Stores values in `dtype`, refusing one that would change by more than rounding.
fn stored(dtype: Dtype, len: usize, mut value: impl FnMut(usize) -> f64) -> Result<Values> {
    let mut values = Values::zeros(dtype, len);
    for index in 0..len {
        let value = value(index);
        values.set(index, value);
        let kept = values.get(index);
        if if dtype.is_float() { kept.is_finite() != value.is_finite() } else { kept != value } {
            return Err(Error::case(format!("{dtype} cannot hold the value {value:?} at flat index {index}")));
        }
    }
    Ok(values)
}
