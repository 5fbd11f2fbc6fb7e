//! The ops, under burn's names for them. A row names an op's kind, and the kind makes the variants.

mod algebra;
mod elementwise;
mod layers;
mod losses;
mod spatial;
mod tensor;

use super::table::Table;

/// The slow ops come first, so that no job is left alone with one at the end.
pub(super) fn list(table: &mut Table) {
    algebra::list(table);
    losses::list(table);
    layers::list(table);
    spatial::list(table);
    tensor::list(table);
    elementwise::list(table);
}
