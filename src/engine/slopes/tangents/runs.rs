//! Queues runs of the forward with tangents, and orders their weighted sums.

use super::weights::{Cotangent, Origin, Quad};
use crate::engine::budget::Measured;
use crate::engine::case::Case;
use crate::engine::executor::{Buffer, Projection, Records, Shadow, Stack};
use crate::engine::op::Point;
use crate::engine::shadows::{Shadowing, Shadows};
use crate::engine::slopes::packing::{Numbered, Packing, in_order};
use crate::engine::tensor::Tensor;
use crate::engine::ticket::Ticket;
use crate::error::{Error, Result};
use crate::host::batch::{Jitter, Probe, Sums};
use crate::host::dtype::Dtype;
use crate::host::hash::{hash, stream};
use crate::host::lanes::Lanes;

pub(crate) struct Tangents {
    pub shadows: Shadows,
    /// The case's own, and then those that are derived from the forward.
    pub weights: Vec<Cotangent>,
    pub(crate) quads: Vec<Quad>,
    /// All zeros between runs, with the replicas that it has room for.
    pool: Option<(Stack, usize)>,
    seed: u32,
    draws: u32,
}

/// Probes of one input at one point.
#[derive(Clone, Copy)]
pub(crate) struct Moves<'a> {
    pub point: &'a Point,
    pub input: usize,
    pub lanes: &'a Lanes,
    pub probes: &'a [Probe],
    /// What a probe that moves in proportion moves in proportion to.
    pub scale: &'a Tensor,
    /// Its seed is drawn for each run.
    pub disturbance: Jitter,
    /// A draw along which all other inputs move meanwhile, unless it is zero.
    pub others: u32,
}

impl<'a> Moves<'a> {
    pub fn exact(point: &'a Point, input: usize, lanes: &'a Lanes, probes: &'a [Probe]) -> Self {
        Self { point, input, lanes, probes, scale: &point[input], disturbance: Jitter::default(), others: 0 }
    }
}

pub(crate) fn shadowing<'a>(case: &Case<'a>) -> Result<&'a dyn Shadowing> {
    case.shadowing().unwrap_or_else(|| Err("this op has no tangents".into())).map_err(Error::device)
}

impl Tangents {
    pub fn new(case: &Case, shadows: Shadows) -> Result<Self> {
        let (weights, quads) = super::weights::own(case)?;
        Ok(Self { shadows, weights, quads, pool: None, seed: stream(case.settings.seed, "tangents"), draws: 0 })
    }

    pub fn balanced(&self) -> Option<usize> {
        self.weights.iter().position(|weight| weight.origin == Origin::Balanced)
    }

    /// Signs and sizes that no earlier probe had.
    pub fn draw(&mut self) -> u32 {
        self.draws += 1;
        hash(self.seed, self.draws) | 1
    }

    /// A pool for as many of `wanted` replicas as fit one batch, and their number.
    fn pool(&mut self, case: &Case, wanted: usize) -> (Stack, usize) {
        let (replicas, stride) = (case.budget.capacity(self.shadows.stacking, wanted), self.shadows.stacking.stride);
        self.pool.take_if(|(_, held)| *held < replicas);
        let allocate =
            || Stack::single(case.executor().allocate_zeroed(size_of::<f32>() * stride * replicas), Dtype::F32, stride);
        (self.pool.get_or_insert_with(|| (allocate(), replicas)).0.clone(), replicas)
    }

    fn seed_whole(
        &self,
        case: &Case,
        pool: &Stack,
        point: &Point,
        input: usize,
        draw: u32,
        replicas: usize,
    ) -> Result<()> {
        let probe =
            |replica| Probe { replica, draw: hash(draw, input as u32) | 1, ..Probe::new(0..point[input].len(), 1.0) };
        let probes: Vec<Probe> = (0..replicas as u32).map(probe).collect();
        Shadow { pool, start: self.shadows.inputs[input] }.seed(
            case.executor(),
            &point[input],
            &case.whole_lanes(input),
            &probes,
        )
    }

    fn clear(case: &Case, pool: &Stack, replicas: usize) {
        case.executor().fill(&Stack::single(pool.buffer.clone(), Dtype::F32, replicas * pool.stride), 0);
    }

    /// One run in which all inputs move at random. Returns the outputs, and their tangents.
    pub(crate) fn move_all(&mut self, case: &Case, point: &Point) -> Result<(Vec<Buffer>, Vec<Tensor>)> {
        let ((pool, _), draw) = (self.pool(case, 1), self.draw());
        case.budget.announce(case.executor(), 1)?;
        (0..case.signature.inputs.len()).try_for_each(|input| self.seed_whole(case, &pool, point, input, draw, 1))?;
        let outputs = shadowing(case)?.run_tangents(point, &pool, 1, Jitter::default())?;
        let tangents = shadowing(case)?.output_tangents(&pool);
        Self::clear(case, &pool, 1);
        Ok((outputs, tangents))
    }

    /// Runs the seeded replicas that `probes` name, and clears the pool. Returns the probes' records under each quad.
    fn run(
        &mut self,
        case: &Case,
        pool: &Stack,
        Moves { point, lanes, probes, disturbance, .. }: Moves,
        quads: usize,
    ) -> Measured<Vec<Records>> {
        let (executor, replicas) = (case.executor(), probes.last().map_or(1, |probe| probe.replica as usize + 1));
        shadowing(case)?.run_tangents(point, pool, replicas, Jitter { seed: self.draw(), ..disturbance })?;
        let set = executor.probe_set(lanes, probes);
        let project = |Quad { recipes, tables }: &Quad| {
            let term = |(output, &start): (usize, &usize)| Projection {
                shadow: Shadow { pool, start },
                recipe: recipes[output],
                table: tables[output].as_ref(),
            };
            executor.project(&set, &self.shadows.outputs.iter().enumerate().map(term).collect::<Vec<_>>())
        };
        let records = self.quads[..quads].iter().map(project).collect();
        Self::clear(case, pool, replicas);
        Ok(records)
    }

    /// Runs the probes of `moves` in batches. `seed` writes the directions of each batch, given with its probes' numbers.
    fn order_seeded(
        &mut self,
        case: &Case,
        moves: Moves,
        quads: usize,
        seed: impl Fn(&Self, &Stack, &Numbered) -> Result<()>,
    ) -> Measured<Ticket<Vec<Sums>>> {
        let packing = Packing::new(moves.lanes, moves.probes);
        case.budget.afford(packing.replicas())?;
        let (pool, capacity) = self.pool(case, packing.replicas());
        let (batches, mut records) = (packing.batches(capacity), Vec::new());
        for batch @ (_, probes) in &batches {
            let replicas = probes.last().map_or(1, |probe| probe.replica as usize + 1);
            case.budget.afford(replicas)?;
            case.budget.announce(case.executor(), replicas)?;
            seed(self, &pool, batch)?;
            records.extend(self.run(case, &pool, Moves { probes, ..moves }, quads)?);
        }
        Ok(in_order(case.executor(), batches, &records, quads))
    }

    /// For each probe in turn, its sums under the first `quads` of weights.
    pub fn order(&mut self, case: &Case, moves: Moves, quads: usize) -> Measured<Ticket<Vec<Sums>>> {
        self.order_seeded(case, moves, quads, |own, pool, (_, probes)| {
            Shadow { pool, start: own.shadows.inputs[moves.input] }.seed(
                case.executor(),
                moves.scale,
                moves.lanes,
                probes,
            )?;
            let replicas = probes.last().map_or(1, |probe| probe.replica as usize + 1);
            let mut others =
                (0..case.signature.inputs.len()).filter(|&other| other != moves.input && moves.others != 0);
            others.try_for_each(|other| own.seed_whole(case, pool, moves.point, other, moves.others, replicas))
        })
    }

    /// The same for `count` probes that span inputs. Each of the `parts` is one input's share of them, and names its probe
    /// by `replica`.
    pub fn order_spanning(
        &mut self,
        case: &Case,
        parts: &[Moves],
        count: usize,
        quads: usize,
    ) -> Measured<Ticket<Vec<Sums>>> {
        let (lanes, probes) = (&Lanes::single(1, &case.signature.output_lens()), &vec![Probe::new(0..1, 1.0); count]);
        self.order_seeded(case, Moves { lanes, probes, ..parts[0] }, quads, |own, pool, (numbers, placed)| {
            let place = |probe: &Probe| {
                Some(Probe {
                    replica: placed[numbers.iter().position(|&at| at == probe.replica as usize)?].replica,
                    ..*probe
                })
            };
            parts.iter().try_for_each(|part| {
                let probes: Vec<Probe> = part.probes.iter().filter_map(place).collect();
                Shadow { pool, start: own.shadows.inputs[part.input] }.seed(
                    case.executor(),
                    part.scale,
                    part.lanes,
                    &probes,
                )
            })
        })
    }
}
