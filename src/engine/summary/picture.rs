//! What the HTML report draws of an input.

use super::Summing;
use crate::engine::slopes::Statuses;
use crate::report::{Picture, Shade};

/// The most cells along each side of a heat map.
const MAP_SIDE: usize = 96;

/// A tensor as `height` rows of `width` elements, cut into `rows` of `columns` tiles.
struct Tiles {
    len: usize,
    width: usize,
    height: usize,
    columns: usize,
    rows: usize,
}

impl Tiles {
    fn holding(&self, index: usize) -> usize {
        index / self.width * self.rows / self.height * self.columns + index % self.width * self.columns / self.width
    }

    fn size(&self, tile: usize) -> usize {
        let span =
            |at: usize, parts: usize, whole: usize| (at * whole).div_ceil(parts)..((at + 1) * whole).div_ceil(parts);
        let (down, across) =
            (span(tile / self.columns, self.rows, self.height), span(tile % self.columns, self.columns, self.width));
        // The last row may be short.
        let missing = ((down.end - 1) * self.width + across.end).saturating_sub(self.len).min(across.len());
        down.len() * across.len() - missing
    }

    /// The gravest shade in each tile. Only the components outside the commonest shade are visited.
    fn shaded(&self, statuses: &Statuses) -> Vec<Shade> {
        let shades = [Shade::Certified, Shade::Cleared, Shade::Unchecked, Shade::Suspected, Shade::Mismatched];
        let common = shades
            .into_iter()
            .max_by_key(|&shade| statuses.count_where(|mark| mark.status.shade() == shade))
            .unwrap_or(Shade::Empty);
        let mut tiles = vec![(Shade::Empty, 0); self.columns * self.rows];
        for (run, mark) in statuses.runs().filter(|(_, mark)| mark.status.shade() != common) {
            for position in run {
                let (shade, count) = &mut tiles[self.holding(statuses.order.index(position))];
                (*shade, *count) = (mark.status.shade().max(*shade), *count + 1);
            }
        }
        let whole = |(tile, (shade, count)): (usize, (Shade, usize))| {
            if count < self.size(tile) { shade.max(common) } else { shade }
        };
        tiles.into_iter().enumerate().map(whole).collect()
    }
}

impl Summing<'_> {
    pub fn picture(&self) -> Picture {
        let len = self.slot.len();
        let width = match self.slot.shape[..] {
            [_, .., last] if last > 1 && last < len => last,
            _ => len.isqrt().next_power_of_two().min(len),
        };
        let height = len.div_ceil(width);
        let (columns, rows) = (width.min(MAP_SIDE), height.min(MAP_SIDE));
        let cells = Tiles { len, width, height, columns, rows }.shaded(&self.statuses);
        let worst = self.mismatches.first();
        let weight = worst.map(|worst| worst.weight).filter(|&weight| weight < self.weights.len()).unwrap_or(self.lead);
        let points = [(&self.coverage.agreeing, false), (&self.coverage.disagreeing, true)].into_iter().flat_map(
            |(results, wrong)| {
                let drawn = results.iter().step_by(results.len().div_ceil(200).max(1));
                drawn.map(move |lone| {
                    (self.claim.gradients[weight].get(lone.index), lone.estimates[weight].slope, wrong)
                })
            },
        );
        let confirmed = self.mismatches.iter().map(|mismatch| (mismatch.analytic, mismatch.numeric, true));
        let scatter = points.chain(confirmed).filter(|point| point.0.is_finite()).collect();
        Picture { columns, cells, scatter, ladder: worst.map(|worst| worst.ladder.clone()).unwrap_or_default() }
    }
}
