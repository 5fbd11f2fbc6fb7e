//! The cotangents under which tangents are judged: the case's own weights, and two that the forward suggests.

use super::runs::Tangents;
use crate::engine::case::{Case, cotangent_range};
use crate::engine::executor::Buffer;
use crate::engine::tensor::Tensor;
use crate::engine::ticket;
use crate::error::Result;
use crate::host::blend::Blend;
use crate::host::digest::Summary;
use crate::host::dtype::{Dtype, binade};
use crate::host::hash::stream;
use crate::host::weights::Recipe;

#[derive(Clone)]
pub(crate) struct Cotangent {
    pub name: String,
    /// One for each output.
    pub tensors: Vec<Tensor>,
    /// Four times its quad, and its place in that.
    pub place: usize,
    /// Its size on the outputs that make up most of a gradient.
    pub amplitude: f64,
    /// Its largest entry.
    pub peak: f64,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// Random signs.
    Random,
    /// Ones, or the user's own.
    Fixed,
    /// The outputs themselves. A norm's projection term is whole under it, and only 1/√n under random signs.
    Outputs,
    /// Random signs over the size of each output's tangent, so that a small channel weighs as much as a large one.
    Balanced,
}

/// How the device makes four weights for each element of each output.
pub(crate) struct Quad {
    pub recipes: Vec<Recipe>,
    pub tables: Vec<Option<Buffer>>,
}

type Own = (Vec<Cotangent>, Vec<Quad>);

pub(crate) fn own(case: &Case) -> Result<Own> {
    let (weights, outputs) = (case.weights, case.signature.outputs.len());
    let quad = |quad| Quad {
        recipes: (0..outputs).map(|output| weights.recipe(quad, output)).collect(),
        tables: case.tables[quad].clone(),
    };
    let quads = (0..weights.quads()).map(quad).collect();
    let cotangent = |place| {
        let origin = if weights.is_random(place) { Origin::Random } else { Origin::Fixed };
        Ok(Cotangent {
            name: weights.name(place),
            tensors: case.cotangents(&[(place, 1.0)])?,
            place,
            amplitude: weights.amplitude(place),
            peak: weights.amplitude(place),
            origin,
        })
    };
    Ok(((0..weights.len()).map(cotangent).collect::<Result<_>>()?, quads))
}

/// The largest RMS among some tensors.
fn size_of_largest<'t>(tensors: impl Iterator<Item = &'t Summary>) -> f64 {
    tensors.map(Summary::rms).fold(0.0, f64::max)
}

impl Tangents {
    /// Adds the derived weights. `slopes` are the sizes of the outputs' tangents.
    pub(crate) fn derive(&mut self, case: &Case, outputs: &[Tensor], slopes: &[Tensor]) -> Result<()> {
        let [of_outputs, of_slopes] = [outputs, slopes].map(|tensors| ticket::all(tensors.iter().map(Tensor::summary)));
        let (of_outputs, of_slopes) = (of_outputs.wait()?, of_slopes.wait()?);
        let (slots, first) = (&case.signature.outputs, self.weights.len());
        let [low, high] = cotangent_range(case.settings, &case.signature);
        // A loss that backward takes with a cotangent of one sets the scale of the others.
        let is_terminal = |output: &usize| case.weights.is_terminal(*output);
        let loss = size_of_largest((0..slots.len()).filter(is_terminal).map(|output| &of_slopes[output]));
        let largest = of_slopes.iter().map(Summary::largest).fold(0.0, f64::max);
        let (numerator, amplitude) = if case.weights.are_free() { (largest * low, low) } else { (loss, 1.0) };
        let balanced = |output: usize, seed| match is_terminal(&output) {
            true => self.weights[0].tensors[output].clone(),
            false => slopes[output].blended(
                &[],
                Blend::Inverse { numerator, bounds: [low, high], seed },
                slots[output].grad_dtype,
            ),
        };
        let mut derived = Vec::new();
        if numerator > 0.0 {
            let tensors = (0..slots.len())
                .map(|output| balanced(output, stream(case.settings.seed, &format!("balanced {output}"))));
            derived.push(("balanced", tensors.collect::<Vec<_>>(), amplitude, Origin::Balanced));
        }
        let largest = of_outputs.iter().map(Summary::largest).fold(0.0, f64::max);
        if case.weights.are_free() && largest > 0.0 {
            let factor = binade((1.0 / size_of_largest(of_outputs.iter())).min(high / largest));
            let tensors = outputs
                .iter()
                .zip(slots)
                .map(|(output, slot)| output.blended(&[], Blend::Scaled { factor }, slot.grad_dtype));
            derived.push(("outputs", tensors.collect(), 1.0, Origin::Outputs));
        }
        for (member, (name, tensors, amplitude, origin)) in derived.into_iter().enumerate() {
            self.weights.push(Cotangent {
                name: name.into(),
                tensors,
                place: 4 * self.quads.len() + member,
                amplitude,
                peak: high,
                origin,
            });
        }
        let table = |output: usize| {
            let members: Vec<Tensor> =
                self.weights[first..].iter().map(|weight| weight.tensors[output].clone()).collect();
            let (first, others) = members.split_first()?;
            Some(case.executor().buffer(&first.blended(others, Blend::Interleaved, Dtype::F32)))
        };
        let tables = (0..slots.len()).map(table).map(Option::transpose).collect::<Result<_>>()?;
        self.quads
            .extend((self.weights.len() > first).then(|| Quad { recipes: vec![Recipe::ONES; slots.len()], tables }));
        Ok(())
    }
}
