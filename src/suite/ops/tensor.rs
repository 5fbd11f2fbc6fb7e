//! Reductions, scans, rearrangements and indexing.

use burn::tensor::ops::PadMode;
use burn::tensor::{Slice, activation as act, module};

use crate::suite::domain::{FACTORS, ORDERED, REAL};
use crate::suite::kinds::Indices::{Elements, Rows, Slices};
use crate::suite::table::{Table, listed, normal};
use crate::suite::{Ints, Mask, T2, T3, T4};

pub(super) fn list(t: &mut Table) {
    reductions(t);
    rearrangements(t);
    indexing(t);
}

fn reductions(t: &mut Table) {
    t.whole("sum", REAL, T3::sum);
    t.whole("mean", REAL, T3::mean);
    t.whole("prod", FACTORS, T3::prod);
    t.whole("max", REAL, T3::max);
    t.whole("min", REAL, T3::min);
    t.whole("max_abs", REAL, T3::max_abs);
    t.whole("sum_dims", REAL, |x| x.sum_dims(&[0, 1]));
    t.whole("mean_dims", REAL, |x| x.mean_dims(&[1, 0]));
    t.whole("prod_dims", FACTORS, |x| x.prod_dims(&[0, 1]));
    t.whole("max_dims", REAL, |x| x.max_dims(&[0, 1]));
    t.whole("min_dims", REAL, |x| x.min_dims(&[1, 0]));

    t.along("sum_dim", REAL, T3::sum_dim);
    t.along("mean_dim", REAL, T3::mean_dim);
    t.along("prod_dim", FACTORS, T3::prod_dim);
    t.along("max_dim", REAL, T3::max_dim);
    t.along("min_dim", REAL, T3::min_dim);
    t.along("max_abs_dim", REAL, T3::max_abs_dim);
    t.along("max_dim_with_indices", REAL, |x, axis| x.max_dim_with_indices(axis).0);
    t.along("min_dim_with_indices", REAL, |x, axis| x.min_dim_with_indices(axis).0);
    t.along("median", ORDERED, T3::median);
    t.along("var", REAL.blank(), T3::var);
    t.along("var_mean_bias", REAL, T3::var_mean_bias);
    t.along("cumsum", REAL, T3::cumsum);
    t.along("cumprod", FACTORS, T3::cumprod);
    t.along("cummax", ORDERED, T3::cummax);
    t.along("cummin", ORDERED, T3::cummin);
    t.along("sort", ORDERED, T3::sort);
    t.along("sort_descending_with_indices", ORDERED, |x, axis| x.sort_descending_with_indices(axis).0);
    t.along("topk", REAL, |x, axis| x.topk(2, axis));
    t.along("topk_with_indices", REAL, |x, axis| x.topk_with_indices(2, axis).0);
    t.along("softmax", REAL.blank(), act::softmax);
    t.along("softmin", REAL, act::softmin);
    t.along("log_softmax", REAL, act::log_softmax);
    t.along("quiet_softmax", REAL, act::quiet_softmax);
    t.along_four("sum_dim", T4::sum_dim);
    t.along_four("max_dim", T4::max_dim);
    t.along_four("cumsum", T4::cumsum);
    t.along_four("softmax", act::softmax);
    t.joining("glu", |value, gate, axis| act::glu(T3::cat(vec![value, gate], axis), axis));
}

/// Every `step`th element along one axis, leaving out the first.
fn stepping(axis: usize, step: isize) -> [Slice; 3] {
    std::array::from_fn(|other| if other == axis { Slice::new(1, None, step) } else { Slice::full() })
}

fn padding(axis: usize) -> [(usize, usize); 3] {
    std::array::from_fn(|other| if other == axis { (2, 1) } else { (0, 0) })
}

fn assign(x: T3, values: T3, slices: [Slice; 3]) -> T3 {
    x.slice_assign(slices, values.slice(slices))
}

fn rearrangements(t: &mut Table) {
    t.moving("swap_dims", |x, axis| x.swap_dims(axis, (axis + 1) % 3));
    t.moving("permute", |x, axis| x.permute([(axis + 1) % 3, (axis + 2) % 3, axis]));
    t.moving("movedim", |x, axis| x.movedim(axis, (axis + 2) % 3));
    t.moving("flip", |x, axis| x.flip([axis, (axis + 1) % 3]));
    t.moving("roll_dim", |x, axis| x.roll_dim(-2, axis));
    t.moving("narrow", |x, axis| x.narrow(axis, 1, 2));
    t.moving("select_dim", |x, axis| x.select_dim::<2>(axis, -2));
    t.moving("slice/step", |x, axis| x.slice(stepping(axis, 2)));
    t.moving("slice/reversed", |x, axis| x.slice(stepping(axis, -1)));
    t.moving("slice/negative_step", |x, axis| x.slice(stepping(axis, -2)));
    t.moving("slice_fill", |x, axis| x.slice_fill(stepping(axis, -2), 0.5));
    t.moving("chunk", |x, axis| x.chunk(2, axis));
    t.moving("split", |x, axis| x.split(2, axis));
    t.moving("repeat_dim", |x, axis| x.repeat_dim(axis, 3));
    t.moving("expand", |x, axis| x.clone().narrow(axis, 0, 1).expand::<3, _>(x.dims()));
    t.moving("unfold/overlapping", |x, axis| x.unfold::<4, _>(axis, 2, 1));
    t.moving("unfold/gaps", |x, axis| x.unfold::<4, _>(axis, 2, 3));
    t.moving("unfold/squared", |x, axis| x.unfold::<4, _>(axis, 2, 2).square());
    t.moving("pad/constant", |x, axis| x.pad(padding(axis), PadMode::Constant(0.5)));
    t.moving("pad/reflect", |x, axis| x.pad(padding(axis), PadMode::Reflect));
    t.moving("pad/edge", |x, axis| x.pad(padding(axis), PadMode::Edge));
    t.along_four("repeat_dim", |x, axis| x.repeat_dim(axis, 2));
    t.along_four("expand", |x, axis| x.clone().narrow(axis, 0, 1).expand(x.dims()));
    t.joining("cat", |a, b, axis| T3::cat(vec![a.clone(), b.narrow(axis, 0, 1), a], axis));
    t.joining("stack", |a, b, axis| T3::stack::<4>(vec![a, b], axis));
    t.joining("slice_assign/range", |x, values, axis| assign(x, values, stepping(axis, 1)));
    t.joining("slice_assign/step", |x, values, axis| assign(x, values, stepping(axis, 2)));
    t.joining("slice_assign/negative_step", |x, values, axis| assign(x, values, stepping(axis, -2)));

    t.whole("reshape", REAL, |x| x.reshape([1, -1]));
    t.whole("flatten", REAL, |x| x.flatten::<2>(1, 2));
    t.whole("transpose", REAL, T3::transpose);
    t.whole("unsqueeze_dim", REAL, |x| x.unsqueeze_dim::<4>(1));
    t.whole("repeat", REAL, |x| x.repeat(&[2, 1, 3]));
    t.whole("roll", REAL, |x| x.roll(&[1, -1], &[1, 2]));
    let x = [normal("x", &[2, 4, 5])];
    t.single("triu", |x: T3| x.triu(1), &x);
    t.single("tril", |x: T3| x.tril(-1), &x);
    t.single("squeeze_dim", |x: T3| x.squeeze_dim::<2>(1), &[normal("x", &[3, 1, 4])]);
    t.single("expand/new_axes", |x: T2| -> T4 { x.expand([2, 1, 3, 4]) }, &[normal("x", &[3, 1])]);
}

fn indexing(t: &mut Table) {
    t.reading("gather", Elements, T3::gather);
    t.reading("select", Slices, |x, axis, at| x.select(axis, at.reshape([-1])));
    t.reading("take", Slices, |x, axis, at| x.take::<2, 4>(axis, at.reshape([-1, 1])));
    t.reading("gather_nd", Rows, |x, _, at| x.gather_nd::<2, 3>(at.reshape([-1, 1])));
    t.reading("embedding", Rows, |x, _, at| module::embedding(x.flatten(1, 2), at.reshape([1, -1])));
    t.writing("scatter", Elements, T3::scatter);
    t.writing("select_assign", Slices, |x, axis, at, values, how| x.select_assign(axis, at.reshape([-1]), values, how));
    t.writing("scatter_nd", Rows, |x, _, at, values, how| x.scatter_nd::<2, 3>(at.reshape([-1, 1]), values, how));

    let (x, pairs) = (normal("x", &[3, 3, 4]), listed("indices", &[2, 2, 2], |at| [0, 2, 1, 1, 2, 0, 0, 1][at]));
    t.single("gather_nd/two_axes", |x: T3, at: Ints<3>| x.gather_nd::<3, 3>(at), &[x.clone(), pairs]);
    let mask = listed("mask", &[3, 3, 4], |at| at % 7 % 2);
    t.single("mask_select", |x: T3, mask: Mask<3>| x.mask_select(mask), &[x, mask]);
}
