//! Ops that slide a window: convolutions and pooling.

use std::array::from_fn;

use super::LONG;

/// The geometry of one variant, with `N` spatial axes.
#[derive(Clone, Copy)]
pub(in crate::suite) struct Window<const N: usize> {
    pub batch: usize,
    pub channels_in: usize,
    pub channels_out: usize,
    pub groups: usize,
    pub size: [usize; N],
    pub kernel: [usize; N],
    pub stride: [usize; N],
    pub padding: [(usize, usize); N],
    pub dilation: [usize; N],
    pub ceil_mode: bool,
}

/// A parameter that not every op has.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::suite) enum Takes {
    Groups,
    Dilation,
    UnevenPadding,
    CeilMode,
}

/// Parameters are written for three axes, and an op with fewer takes the last ones.
fn last<T: Copy, const N: usize>(all: [T; 3]) -> [T; N] {
    from_fn(|axis| all[3 - N + axis])
}

impl<const N: usize> Window<N> {
    /// The variants for an op with these parameters. No two axes share a value where they need not.
    pub fn variants(takes: &[Takes]) -> Vec<(&'static str, Self)> {
        use Takes::{CeilMode, Dilation, Groups, UnevenPadding};
        let plain = Self {
            batch: if N < 3 { 2 } else { 1 },
            channels_in: 2,
            channels_out: 3,
            groups: 1,
            size: last([3, 4, 5]),
            kernel: last([2, 2, 3]),
            stride: [1; N],
            padding: [(0, 0); N],
            dilation: [1; N],
            ceil_mode: false,
        };
        // Every stride leaves a remainder.
        let strided = Self { batch: 1, size: last([3, 5, 8]), stride: last([1, 2, 3]), ..plain };
        let (padding, uneven) = (last([(1, 1), (0, 0), (1, 1)]), last([(0, 1), (1, 0), (0, 1)]));
        let dilated = Self { batch: 1, size: last([3, 5, 6]), dilation: last([1, 3, 2]), ..plain };
        let small = Self { size: last([2, 3, 4]), ..plain };
        let pointwise = Self { kernel: [1; N], ..small };
        let all: [(&str, &[Takes], Self); 20] = [
            ("plain", &[], plain),
            ("stride", &[], strided),
            ("padding", &[], Self { padding, ..plain }),
            ("stride_padding", &[], Self { padding, ..strided }),
            ("stride_past_kernel", &[], Self { kernel: last([1, 1, 2]), size: last([2, 4, 7]), ..strided }),
            ("kernel_past_input", &[], Self { size: last([1, 3, 2]), padding, ..plain }),
            ("pointwise", &[], pointwise),
            ("eight_channels", &[], Self { batch: 1, channels_in: 8, channels_out: 4, ..small }),
            ("long", &[], Self { batch: 1, channels_in: 1, channels_out: 1, size: last([2, 2, LONG / N]), ..plain }),
            ("f16", &[], Self { padding, ..small }),
            ("uneven_padding", &[UnevenPadding], Self { padding: uneven, ..strided }),
            ("dilation", &[Dilation], dilated),
            ("dilation_stride_padding", &[Dilation], Self { padding, stride: last([2, 1, 2]), ..dilated }),
            ("groups", &[Groups], Self { channels_in: 4, channels_out: 6, groups: 2, ..small }),
            ("depthwise", &[Groups], Self { channels_out: 4, groups: 2, padding, ..strided }),
            ("pointwise_padding", &[Groups], Self { padding, stride: last([1, 1, 2]), ..pointwise }),
            ("ceil_mode", &[CeilMode], Self { ceil_mode: true, ..strided }),
            ("ceil_mode_padding", &[CeilMode], Self { ceil_mode: true, padding, ..strided }),
            (
                "ceil_mode_uneven",
                &[CeilMode, UnevenPadding],
                Self { ceil_mode: true, padding: uneven, size: last([3, 5, 7]), ..strided },
            ),
            ("ceil_mode_dilation", &[CeilMode, Dilation], Self { ceil_mode: true, stride: last([1, 2, 2]), ..dilated }),
        ];
        let applies = |needs: &[Takes]| needs.iter().all(|need| takes.contains(need));
        all.into_iter().filter(|(_, needs, _)| applies(needs)).map(|(name, _, window)| (name, window)).collect()
    }

    pub fn input(&self) -> Vec<usize> {
        [&[self.batch, self.channels_in][..], &self.size].concat()
    }

    pub fn weight(&self) -> Vec<usize> {
        [&[self.channels_out, self.channels_in / self.groups][..], &self.kernel].concat()
    }

    pub fn even_padding(&self) -> [usize; N] {
        self.padding.map(|(before, _)| before)
    }

    /// How far the window can move along an axis.
    fn travel(&self, axis: usize) -> usize {
        let (before, after) = self.padding[axis];
        self.size[axis] + before + after - self.dilation[axis] * (self.kernel[axis] - 1) - 1
    }

    /// How many places the window takes along each axis.
    pub fn places(&self) -> [usize; N] {
        from_fn(|axis| self.travel(axis) / self.stride[axis] + 1)
    }

    /// The elements past the last window.
    pub fn remainder(&self) -> [usize; N] {
        from_fn(|axis| self.travel(axis) % self.stride[axis])
    }
}
