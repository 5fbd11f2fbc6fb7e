//! What the HTML report draws of an input.

use super::coverage::Summary;
use crate::report::{Picture, Shade};

/// The most cells along each side of a heat map.
const MAP_SIDE: usize = 96;

impl Summary<'_> {
    pub fn picture(&self) -> Picture {
        let len = self.slot.len();
        let width = match self.slot.shape[..] {
            [_, .., last] if last > 1 && last < len => last,
            _ => len.isqrt().next_power_of_two().min(len),
        };
        let height = len.div_ceil(width);
        let (columns, rows) = (width.min(MAP_SIDE), height.min(MAP_SIDE));
        let mut cells = vec![Shade::Empty; columns * rows];
        let column_of: Vec<usize> = (0..width).map(|column| column * columns / width).collect();
        for (row, standings) in self.standings.chunks(width).enumerate() {
            let cells = &mut cells[row * rows / height * columns..];
            standings
                .iter()
                .zip(&column_of)
                .for_each(|(standing, &column)| cells[column] = cells[column].max(standing.shade()));
        }
        let worst = self.convictions.first();
        let weight = worst.map_or(self.lead, |worst| worst.weight);
        let points = [(&self.ledger.agreeing, false), (&self.ledger.disagreeing, true)].into_iter().flat_map(
            |(witnesses, wrong)| {
                let drawn = witnesses.iter().step_by(witnesses.len().div_ceil(200).max(1));
                drawn.map(move |witness| {
                    (self.claim.gradients[weight].get(witness.index), witness.estimates[weight].slope, wrong)
                })
            },
        );
        let confirmed = self.convictions.iter().map(|conviction| (conviction.analytic, conviction.numeric, true));
        let scatter = points.chain(confirmed).filter(|point| point.0.is_finite()).collect();
        Picture { columns, cells, scatter, ladder: worst.map(|worst| worst.ladder.clone()).unwrap_or_default() }
    }
}
