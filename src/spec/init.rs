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
use crate::spec::{Declaration, Role};

/// Gives the next element each time.
type Stream = Box<dyn FnMut() -> f64>;

fn listed(mut values: impl Iterator<Item = f64> + 'static) -> Stream {
    Box::new(move || values.next().unwrap_or(0.0))
}

#[derive(Debug, Clone)]
pub(crate) enum Init {
    Normal([Expr; 2]),
    Uniform([Expr; 2]),
    Integers([Expr; 2]),
    LogUniform([Expr; 2]),
    /// From zero to the total.
    Offsets([Expr; 2]),
    Permutation,
    Values(Arc<[f64]>),
    /// What a raw buffer holds.
    Bytes(Arc<[u8]>),
    File {
        path: PathBuf,
        key: Option<String>,
    },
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
            Self::Normal(pair)
            | Self::Uniform(pair)
            | Self::Integers(pair)
            | Self::LogUniform(pair)
            | Self::Offsets(pair) => pair,
            Self::Permutation | Self::Values(_) | Self::Bytes(_) | Self::File { .. } => &[],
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
            Self::Offsets(_) => (b >= 0.0 && b.fract() == 0.0, "`offsets` takes a whole number that is not negative"),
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
    pub fn stream(&self, name: &str, shape: &[usize], dtype: Dtype, params: &Params, seed: u64) -> Result<Stream> {
        let (len, [a, b]) = (element_count(shape), self.bounds(params)?);
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(stream(0, name).into());
        match self {
            Self::Normal(_) | Self::Uniform(_) | Self::LogUniform(_) if !dtype.is_float() => Err(Error::case(format!(
                "`{name}` holds {dtype}, so its `init` must be `integers`, `permutation`, `values` or a file"
            ))),
            Self::Normal(_) => Ok(Box::new(move || a + b * rng.sample::<f64, _>(StandardNormal))),
            Self::Uniform(_) => Ok(Box::new(move || a + (b - a) * rng.random::<f64>())),
            Self::Integers(_) => Ok(Box::new(move || (a + (b - a) * rng.random::<f64>()).floor().min(b - 1.0))),
            Self::LogUniform(_) => Ok(Box::new(move || a * (b / a).powf(rng.random()))),
            Self::Offsets(_) => {
                // No sequence is empty where the total allows that.
                let spare = b - (len - 1) as f64;
                let mut cuts: Vec<f64> = (0..len)
                    .map(|_| (rng.random::<f64>() * (if spare < 0.0 { b } else { spare } + 1.0)).floor())
                    .collect();
                cuts.sort_by(f64::total_cmp);
                (0..len).for_each(|at| cuts[at] += if spare < 0.0 { 0.0 } else { at as f64 });
                (cuts[len - 1], cuts[0]) = (b, 0.0);
                Ok(listed(cuts.into_iter()))
            }
            Self::Permutation => {
                let mut order: Vec<u32> = (0..len as u32).collect();
                order.shuffle(&mut rng);
                Ok(listed(order.into_iter().map(f64::from)))
            }
            Self::Values(values) if values.len() == len => {
                let values = values.clone();
                Ok(listed((0..len).map(move |index| values[index])))
            }
            Self::Values(values) => {
                Err(Error::case(format!("`{name}` has {} values, but its shape {shape:?} holds {len}", values.len())))
            }
            Self::Bytes(_) => Err(Error::case(format!("`{name}` is given as bytes, so it must be raw"))),
            Self::File { path, key } => Ok(listed(tensor_file::read(path, key.as_deref(), shape)?.into_iter())),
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
            Self::Integers(_) => Domain::integers(a, b),
            Self::Offsets(_) => Domain::offsets(b),
            _ => Domain::default(),
        })
    }
}

impl Declaration {
    /// Whether it is a constant whose values are drawn, so that others that the draw could have given may be tried.
    pub fn is_movable_constant(&self) -> bool {
        self.role == Role::Constant
            && !self.raw
            && !matches!(self.init, Some(Init::Permutation | Init::Values(_) | Init::File { .. }))
    }
}
