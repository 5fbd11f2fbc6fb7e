//! Finds a bad point of a sweep before the first one runs, with the quickest checks first.

use std::collections::HashSet;

use super::Spec;
use super::declaration::{Declaration, Expectation};
use super::init::Init;
use super::wgsl::Wgsl;
use crate::error::place::suggestion;
use crate::error::{Error, Result};
use crate::host::dtype::Dtype;
use crate::host::limits;
use crate::host::params::Params;
use crate::report::Kind;

impl Spec {
    /// `of_op` is what the kind of op asks of a point. It may have to parse shaders.
    pub fn validate_sweep(
        &self,
        points: &[Params],
        of_op: impl Fn(&Params) -> Result<()>,
        at_point: impl Fn(&Params, Error) -> Error,
    ) -> Result<()> {
        if let Some(tensor) = self.tensors.get(limits::BUFFERS) {
            let message = format!("there are {} buffers; the limit is {}", self.tensors.len(), limits::BUFFERS);
            return Err(tensor.place.locate(Error::limit(message)));
        }
        self.tensors
            .iter()
            .try_for_each(|tensor| excused_kinds_exist(tensor).map_err(|error| tensor.place.locate(error)))?;
        let mut seen = HashSet::new();
        for point in points {
            for (number, tensor) in self.tensors.iter().enumerate() {
                let shape = tensor.shape(point).map_err(|error| at_point(point, error))?;
                // A lone point reads its values at once in any case, and a file may be large.
                if seen.insert((number, shape)) && (points.len() > 1 || tensor.raw) {
                    given_values_fit(tensor, point).map_err(|error| at_point(point, error))?;
                }
            }
        }
        telling_first(points).into_iter().try_for_each(|point| of_op(point).map_err(|error| at_point(point, error)))
    }
}

fn excused_kinds_exist(tensor: &Declaration) -> Result<()> {
    if !tensor.excused_kinds.is_empty() && !matches!(tensor.expect, Some(Expectation::Fault(_))) {
        return Err(Error::case(format!("`kinds` on `{}` needs `expect = \"fault\"`", tensor.name)));
    }
    match tensor.excused_kinds.iter().find(|kind| !Kind::NAMES.contains(&kind.as_str())) {
        Some(kind) => Err(Error::case(format!(
            "`{kind}` is no kind of finding. {}",
            suggestion(kind, Kind::NAMES.iter().copied())
        ))),
        None => Ok(()),
    }
}

impl Wgsl {
    /// Every pass reads every prelude and goes through every replacement.
    pub(crate) fn admit_counts(&self, spec: &Spec) -> Result<()> {
        let at_most = |limit: usize, count: usize, what: &str| match count <= limit {
            true => Ok(()),
            false => Err(spec.place.locate(Error::limit(format!("there are {count} {what}; the limit is {limit}")))),
        };
        at_most(
            limits::PASSES,
            self.forward.len() + self.backward.len() + self.surrogate.len() + self.double_backward.len(),
            "passes",
        )?;
        at_most(limits::ENTRIES, self.replacements.len(), "entries in `replace`")?;
        at_most(limits::ENTRIES, self.prelude.len(), "files in `prelude`")?;
        let mut bytes = 0;
        self.prelude.iter().try_for_each(|file| {
            bytes += file.read()?.text.len();
            at_most(limits::TEXT_FILE_BYTES as usize, bytes, "bytes or more in `prelude`")
        })
    }
}

impl Declaration {
    /// Draws its values now, if some might not fit `dtype`.
    pub fn admit_draws(&self, dtype: Dtype, params: &Params, seed: u64) -> Result<()> {
        let Some(init) = &self.init else { return Ok(()) };
        let [a, b] = init.bounds(params)?;
        let extremes = match init {
            Init::Normal(_) => [a - 8.0 * b, a + 8.0 * b],
            Init::Integers(_) => [a, b - 1.0],
            _ => [a, b],
        };
        let fits = |x: f64| if dtype.is_float() { dtype.round(x).is_finite() } else { dtype.round(x) == x };
        if extremes.into_iter().all(fits) {
            return Ok(());
        }
        self.parts(dtype, params, seed)?.try_for_each(|part| part.map(drop))
    }
}

fn given_values_fit(tensor: &Declaration, point: &Params) -> Result<()> {
    match &tensor.init {
        Some(Init::File { key: Some(_), .. }) if tensor.raw => {
            let place = tensor.init_place.as_ref().unwrap_or(&tensor.place);
            Err(place.error(format!("`{}` is raw, so it takes its whole file; leave out `key`", tensor.name)))
        }
        Some(Init::File { .. } | Init::Values(_)) if !tensor.raw => tensor.parts(Dtype::F64, point, 0).map(drop),
        _ => Ok(()),
    }
}

/// The points with a param's extremes, then those with a value not yet seen, then the rest.
fn telling_first(points: &[Params]) -> Vec<&Params> {
    let value = |at: usize, param: usize| points[at].0[param].as_f64();
    let (mut rank, params) = (vec![2; points.len()], points.first().map_or(0, |point| point.0.len()));
    for param in 0..params {
        let mut seen = HashSet::new();
        let firsts: Vec<usize> = (0..points.len()).filter(|&at| seen.insert(value(at, param).to_bits())).collect();
        firsts.iter().for_each(|&at| rank[at] = rank[at].min(1));
        let order = |a: &&usize, b: &&usize| value(**a, param).total_cmp(&value(**b, param));
        firsts.iter().min_by(order).into_iter().chain(firsts.iter().max_by(order)).for_each(|&at| rank[at] = 0);
    }
    let mut ranked: Vec<_> = rank.into_iter().zip(points).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, point)| point).collect()
}
