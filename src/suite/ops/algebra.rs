//! Linear algebra and signal processing.

use burn::signal::StftOptions;
use burn::{linalg, signal};

use crate::suite::domain::REAL;
use crate::suite::table::{Table, normal};
use crate::suite::{T1, T2, T3, T4};

pub(super) fn list(t: &mut Table) {
    products(t);
    matrices(t);
    signals(t);
}

fn products(t: &mut Table) {
    t.product("matmul", T3::matmul);
    t.product("einsum/product", |a, b| T3::einsum("bij,bjk->bki", [a.into(), b.into()]));
    t.single("einsum/diagonal", |x: T3| T2::einsum("iji->ji", [x.into()]), &[normal("x", &[3, 2, 3])]);
    t.single("dot", T1::dot, &[normal("lhs", &[9]), normal("rhs", &[9])]);
    t.single("outer", |a: T2, b: T2| -> T3 { linalg::outer(a, b) }, &[normal("lhs", &[2, 3]), normal("rhs", &[2, 4])]);
    t.single("matvec", |a: T3, b: T2| linalg::matvec(a, b), &[normal("lhs", &[2, 3, 4]), normal("rhs", &[1, 4])]);
    t.single("cov", |x: T2| x.cov(0, 1), &[normal("x", &[6, 3])]);
    t.joining("cross", |a, b, axis| a.narrow(axis, 0, 3).cross(b.narrow(axis, 0, 3), axis));
    for (variant, lhs, rhs) in [("broadcast_lhs", [1, 3], [4, 3]), ("broadcast_rhs", [4, 3], [1, 3])] {
        t.case("cross", variant, |a: T2, b: T2| a.cross(b, 1), [normal("lhs", &lhs), normal("rhs", &rhs)]);
    }
}

fn matrices(t: &mut Table) {
    t.polynomial("det", linalg::det::<3, 2, 1>);
    t.square("trace", linalg::trace::<3, 2>);
    t.square("diag", |x| -> T2 { linalg::diag(x) });
    t.square("lu", |x| {
        let (_, lower, upper) = linalg::lu::<3, 2>(x);
        (lower, upper)
    });
    t.square("qr", |x| linalg::qr(x, true));
    t.along("l1_norm", REAL, linalg::l1_norm);
    t.along("l2_norm", REAL, linalg::l2_norm);
    t.along("lp_norm", REAL, |x, axis| linalg::lp_norm(x, 3.0, axis));
    t.along("vector_normalize", REAL.blank(), |x, axis| linalg::vector_normalize(x, 2.0, axis, 0.25));
}

fn signals(t: &mut Table) {
    t.transforming("rfft", |re, im, axis, length| signal::rfft(re + im, axis, length));
    t.transforming("irfft", signal::irfft);
    t.transforming("cfft", signal::cfft);
    let options = || StftOptions { hop_length: 2, ..StftOptions::new(4) };
    for (variant, length) in [("plain", 12), ("awkward", 13)] {
        let stft = move |x: T2, window: T1| signal::stft(x, Some(window), options());
        t.case("stft", variant, stft, [normal("x", &[2, length]), normal("window", &[4])]);
    }
    t.case("istft", "plain", move |x: T4| signal::istft(x, None, None, options()), [normal("x", &[2, 4, 3, 2])]);
}
