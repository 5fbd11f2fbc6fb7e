//! The ops, under burn's names for them. A row names an op's kind, and the kind makes the variants.

mod algebra;
mod elementwise;
mod layers;
mod losses;
mod spatial;
mod tensor;

use super::table::Table;

pub(super) fn list(table: &mut Table) {
    elementwise::list(table);
    tensor::list(table);
    algebra::list(table);
    spatial::list(table);
    layers::list(table);
    losses::list(table);
}
