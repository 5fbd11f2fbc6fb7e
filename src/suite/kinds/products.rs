//! Matrix products, and attention.

use burn::tensor::ops::AttentionModuleOptions;

use super::LONG;
use crate::suite::table::{Table, listed, normal};
use crate::suite::{Mask, T3, T4};

type Attention = fn(T4, T4, T4, Option<Mask<4>>, Option<T4>, AttentionModuleOptions) -> T4;

impl Table {
    /// An op of `[batch, m, k]` and `[batch, k, n]`.
    pub fn product(&mut self, op: &str, forward: fn(T3, T3) -> T3) {
        let sizes = [
            ("plain", [2, 2], [3, 5, 2]),
            ("vectorized", [1, 1], [4, 8, 4]),
            ("awkward", [1, 1], [2, 33, 3]),
            ("broadcast_lhs", [1, 3], [2, 3, 4]),
            ("broadcast_rhs", [3, 1], [2, 3, 4]),
            ("row", [2, 1], [1, 4, 3]),
            ("column", [1, 2], [3, 4, 1]),
            ("outer", [2, 2], [3, 1, 4]),
            ("long", [1, 1], [LONG, 2, 1]),
            ("f16", [2, 2], [3, 4, 2]),
        ];
        for (variant, [left, right], [m, k, n]) in sizes {
            self.case(op, variant, forward, [normal("lhs", &[left, m, k]), normal("rhs", &[right, k, n])]);
        }
    }

    pub fn attending(&mut self, op: &str, forward: Attention) {
        let plain = AttentionModuleOptions::default();
        let operands = |[queries, keys]: [usize; 2], key_heads: usize| {
            let shapes = [[1, 2, queries, 4], [1, key_heads, keys, 4], [1, key_heads, keys, 3]];
            ["query", "key", "value"].iter().zip(shapes).map(|(name, shape)| normal(name, &shape)).collect::<Vec<_>>()
        };
        let unmasked = [
            ("plain", [3, 5], 2, plain),
            ("broadcast_heads", [3, 5], 1, plain),
            ("scale", [3, 5], 2, AttentionModuleOptions { scale: Some(0.3), ..plain }),
            ("softcap", [3, 5], 2, AttentionModuleOptions { softcap: Some(1.5), ..plain }),
            ("causal", [3, 5], 2, AttentionModuleOptions { is_causal: true, ..plain }),
            ("causal_few_keys", [5, 3], 2, AttentionModuleOptions { is_causal: true, ..plain }),
            ("f16", [3, 5], 2, plain),
        ];
        for (variant, lengths, heads, options) in unmasked {
            let forward = move |q: T4, k: T4, v: T4| forward(q, k, v, None, None, options);
            self.case(op, variant, forward, operands(lengths, heads));
        }
        let some: fn(usize) -> usize = |at| usize::from(at % 3 == 1);
        let masked = [
            ("mask_and_bias", [1, 2, 3, 5], some),
            ("broadcast_mask_and_bias", [1, 1, 1, 5], some),
            ("masked_row", [1, 2, 3, 5], |at| usize::from(at < 5)),
            ("masked_row_f16", [1, 2, 3, 5], |at| usize::from(at < 5)),
        ];
        for (variant, shape, mask) in masked {
            let forward =
                move |q: T4, k: T4, v: T4, mask: Mask<4>, bias: T4| forward(q, k, v, Some(mask), Some(bias), plain);
            let extra = vec![listed("mask", &shape, mask), normal("bias", &shape)];
            self.case(op, variant, forward, [operands([3, 5], 2), extra].concat());
        }
    }
}
