//! Puts a stage's WGSL together from its file and the shared parts.

use crate::host::dtype::Dtype;
use crate::spec::settings::Accumulator;

/// Mirrors `WORKGROUP` in `shaders/shared/grid.wgsl`.
pub(crate) const WORKGROUP: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kernel {
    Tile(Codec),
    #[cfg(feature = "burn")]
    Gather,
    Perturb {
        codec: Codec,
        flat: bool,
    },
    Seed {
        codec: Codec,
        flat: bool,
    },
    Project {
        flat: bool,
        accumulator: Accumulator,
    },
    Noise(Codec),
    Reduce {
        codec: Codec,
        walk: Walk,
        accumulator: Accumulator,
    },
    Fold {
        accumulator: Accumulator,
        by_subgroup: bool,
    },
    Census(Codec),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Codec {
    Word,
    F16,
    Bf16,
}

/// How a reduction gets from one output to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Walk {
    /// Through lanes that are scattered over the tensor.
    Digits,
    Flat,
    /// Flat, and four words at a time.
    Vectors,
}

impl From<Dtype> for Codec {
    fn from(dtype: Dtype) -> Self {
        match dtype {
            Dtype::F16 => Self::F16,
            Dtype::Bf16 => Self::Bf16,
            _ => Self::Word,
        }
    }
}

macro_rules! wgsl {
    ($($file:literal),+) => { concat!($(include_str!(concat!("../../shaders/", $file, ".wgsl"))),+) };
}

impl Kernel {
    pub fn source(self) -> String {
        let elements = |codec| match codec {
            Codec::Word => wgsl!("shared/codec_word", "shared/packing"),
            Codec::F16 => wgsl!("shared/codec_f16", "shared/packing"),
            Codec::Bf16 => wgsl!("shared/codec_bf16", "shared/packing"),
        };
        let positions = |flat| match flat {
            true => wgsl!("shared/hash", "shared/probe", "shared/order_flat"),
            false => wgsl!("shared/hash", "shared/probe", "shared/order_digits"),
        };
        let sums = |accumulator| match accumulator {
            Accumulator::F64 => wgsl!("shared/record", "shared/sum_f64"),
            _ => wgsl!("shared/record", "shared/sum_compensated"),
        };
        let parts: &[&str] = match self {
            Self::Tile(codec) => &[elements(codec), wgsl!("tile")],
            #[cfg(feature = "burn")]
            Self::Gather => &[wgsl!("gather")],
            Self::Perturb { codec, flat } => &[elements(codec), positions(flat), wgsl!("shared/gain", "perturb")],
            Self::Seed { codec, flat } => &[elements(codec), positions(flat), wgsl!("shared/gain", "seed")],
            Self::Project { flat, accumulator } => {
                &[positions(flat), sums(accumulator), wgsl!("shared/weighing", "project")]
            }
            Self::Noise(codec) => &[elements(codec), wgsl!("shared/outputs", "shared/load_scalar", "noise")],
            Self::Reduce { codec, walk, accumulator } => {
                let loads =
                    if walk == Walk::Vectors { wgsl!("shared/load_vector") } else { wgsl!("shared/load_scalar") };
                &[
                    elements(codec),
                    positions(walk != Walk::Digits),
                    sums(accumulator),
                    loads,
                    wgsl!("shared/outputs", "shared/weighing", "reduce"),
                ]
            }
            Self::Fold { accumulator, by_subgroup } => &[
                sums(accumulator),
                wgsl!("shared/tally"),
                if by_subgroup { wgsl!("fold_subgroup") } else { wgsl!("fold") },
            ],
            Self::Census(codec) => &[elements(codec), wgsl!("census")],
        };
        wgsl!("shared/grid", "shared/floats").to_owned() + &parts.concat()
    }
}

/// The workgroup counts that give at least `threads` threads.
pub(crate) fn grid(threads: usize) -> [u32; 3] {
    let workgroups = threads.div_ceil(WORKGROUP).max(1);
    let rows = workgroups.div_ceil(32_768);
    [workgroups.div_ceil(rows) as u32, rows as u32, 1]
}
