//! Puts a stage's WGSL together from its file and the shared parts.

use crate::host::digest::Motion;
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
    Fold(Accumulator),
    Screen,
    Compare(Cells),
    Summary(Cells),
    Contrast(Cells),
    Cotangent(Cells),
    Fill(Cells),
    Blend(Codec),
    Pick(Codec),
    Put {
        codec: Codec,
        flat: bool,
    },
    Histogram {
        codec: Codec,
        flat: bool,
    },
    Predict {
        codec: Codec,
        gradient: Codec,
        flat: bool,
        motion: Motion,
        accumulator: Accumulator,
    },
}

/// What a stage that passes over a whole tensor loads at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Cells {
    Words(Codec),
    /// Four elements that each fill a word.
    Quads,
}

impl Cells {
    pub fn of(dtype: Dtype, len: usize) -> Self {
        if dtype.size() == 4 && len.is_multiple_of(4) { Self::Quads } else { Self::Words(dtype.into()) }
    }
}

/// Mirrors the constants of `shaders/shared/codec.wgsl`.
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
        let elements = |codec: Codec| format!("const CODEC = {}u;\n{}", codec as u32, wgsl!("shared/codec"));
        let cells = |cells| {
            let (codec, cell) = match cells {
                Cells::Words(codec) => (codec, wgsl!("shared/cell_word")),
                Cells::Quads => (Codec::Word, wgsl!("shared/cell_quad")),
            };
            elements(codec) + cell + wgsl!("shared/hash", "shared/cells")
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
            Self::Tile(codec) => &[&elements(codec), wgsl!("tile")],
            #[cfg(feature = "burn")]
            Self::Gather => &[wgsl!("gather")],
            Self::Perturb { codec, flat } => &[&elements(codec), positions(flat), wgsl!("shared/gain", "perturb")],
            Self::Seed { codec, flat } => &[&elements(codec), positions(flat), wgsl!("shared/gain", "seed")],
            Self::Project { flat, accumulator } => {
                &[positions(flat), sums(accumulator), wgsl!("shared/weights", "shared/weighing", "project")]
            }
            Self::Noise(codec) => &[&elements(codec), wgsl!("shared/outputs", "shared/load_scalar", "noise")],
            Self::Reduce { codec, walk, accumulator } => {
                let loads =
                    if walk == Walk::Vectors { wgsl!("shared/load_vector") } else { wgsl!("shared/load_scalar") };
                &[
                    &elements(codec),
                    positions(walk != Walk::Digits),
                    sums(accumulator),
                    loads,
                    wgsl!("shared/outputs", "shared/weights", "shared/weighing", "reduce"),
                ]
            }
            Self::Fold(accumulator) => &[sums(accumulator), wgsl!("fold")],
            Self::Screen => &[wgsl!("shared/probe", "shared/record", "shared/prediction", "screen")],
            Self::Compare(of) => &[&cells(of), wgsl!("compare")],
            Self::Summary(of) => &[&cells(of), wgsl!("summary")],
            Self::Contrast(of) => &[&cells(of), wgsl!("contrast")],
            Self::Cotangent(of) => &[&cells(of), wgsl!("shared/weights", "cotangent")],
            Self::Fill(of) => &[&cells(of), wgsl!("fill")],
            Self::Blend(codec) => &[&elements(codec), wgsl!("shared/hash", "blend")],
            Self::Pick(codec) => &[&elements(codec), wgsl!("pick")],
            Self::Put { codec, flat } => &[&elements(codec), positions(flat), wgsl!("shared/runs", "put")],
            Self::Histogram { codec, flat } => &[&elements(codec), positions(flat), wgsl!("shared/runs", "histogram")],
            Self::Predict { codec, gradient, flat, motion, accumulator } => &[
                &format!(
                    "const GRADIENT_CODEC = {}u;\nconst REALIZED = {};\n",
                    gradient as u32,
                    motion == Motion::Realized
                ),
                &elements(codec),
                positions(flat),
                sums(accumulator),
                wgsl!("shared/gain", "shared/runs", "shared/prediction", "predict"),
            ],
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
