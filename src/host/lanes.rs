//! Lanes: slices of an input that each reach only their own slice of every output.
//!
//! Elements are renumbered into *positions*, lane by lane. A run of positions is then a group of
//! elements, and the outputs it can reach are a run of positions too.

use std::ops::Range;

/// The most digits that the shaders' `Order` holds.
pub(crate) const MAX_DIGITS: usize = 8;

/// The part `index / stride % count` of a flat index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Digit {
    pub count: usize,
    pub stride: usize,
}

/// The lane-major numbering of one tensor.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Order {
    /// Least significant first. Empty where positions are flat indices.
    pub digits: Vec<Digit>,
    pub lane_size: usize,
}

impl Order {
    /// Positions that are flat indices, all in one lane.
    pub fn flat(len: usize) -> Self {
        Self { digits: Vec::new(), lane_size: len }
    }

    /// Lanes that are the slices along one digit.
    pub fn along(len: usize, digit: Digit) -> Self {
        Self::new(len, &[digit]).expect("one digit overlaps no other")
    }

    /// The positions of the lane that holds the element at `index`.
    pub fn lane_of(&self, index: usize) -> Range<usize> {
        let start = self.position(index) / self.lane_size * self.lane_size;
        start..start + self.lane_size
    }

    /// `lane_digits` must not overlap, and come most significant first.
    fn new(len: usize, lane_digits: &[Digit]) -> Option<Self> {
        let mut by_stride = lane_digits.to_vec();
        by_stride.sort_by_key(|digit| digit.stride);
        let mut within_lane = Vec::new();
        let mut reached = 1;
        for digit in by_stride.iter().chain([&Digit { count: 1, stride: len }]) {
            if digit.stride % reached != 0 {
                return None;
            }
            within_lane.push(Digit { count: digit.stride / reached, stride: reached });
            reached = digit.stride * digit.count;
        }
        let lane_size = within_lane.iter().map(|digit| digit.count).product();

        let mut digits: Vec<Digit> = Vec::new();
        for digit in within_lane.iter().chain(lane_digits.iter().rev()).filter(|digit| digit.count > 1) {
            match digits.last_mut() {
                Some(last) if last.stride * last.count == digit.stride => last.count *= digit.count,
                _ => digits.push(*digit),
            }
        }
        if digits.len() == 1 {
            digits.clear();
        }
        (digits.len() <= MAX_DIGITS).then_some(Self { digits, lane_size })
    }

    /// The twin of `index_at` in `shaders/shared/order_digits.wgsl`.
    #[inline]
    pub fn index(&self, position: usize) -> usize {
        if self.digits.is_empty() {
            return position;
        }
        let place = |(index, rest), digit: &Digit| (index + rest % digit.count * digit.stride, rest / digit.count);
        self.digits.iter().fold((0, position), place).0
    }

    /// The inverse of [`Self::index`].
    pub fn position(&self, index: usize) -> usize {
        if self.digits.is_empty() {
            return index;
        }
        self.digits.iter().rev().fold(0, |position, digit| position * digit.count + index / digit.stride % digit.count)
    }
}

/// One way to slice the input, with the matching way to slice each output.
#[derive(Debug, Clone)]
pub(crate) struct Slicing {
    pub input: Digit,
    pub outputs: Vec<Digit>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Lanes {
    pub count: usize,
    pub input: Order,
    pub outputs: Vec<Order>,
}

impl Lanes {
    /// One lane that holds everything.
    pub fn single(input_len: usize, output_lens: &[usize]) -> Self {
        let whole = |&len: &usize| Order::flat(len);
        Self { count: 1, input: whole(&input_len), outputs: output_lens.iter().map(whole).collect() }
    }

    /// The lanes that all `slicings` cut together, unless they overlap or are too many.
    pub fn cut(input_len: usize, output_lens: &[usize], slicings: &[Slicing]) -> Option<Self> {
        let input: Vec<_> = slicings.iter().map(|slicing| slicing.input).collect();
        let output = |(at, &len): (usize, &usize)| {
            Order::new(len, &slicings.iter().map(|slicing| slicing.outputs[at]).collect::<Vec<_>>())
        };
        Some(Self {
            count: input.iter().map(|digit| digit.count).product(),
            input: Order::new(input_len, &input)?,
            outputs: output_lens.iter().enumerate().map(output).collect::<Option<_>>()?,
        })
    }

    /// The flat indices of one output that a run of input positions can reach.
    pub fn reached(&self, output: usize, positions: Range<usize>) -> impl Iterator<Item = usize> {
        let (order, touched) = (&self.outputs[output], self.touched(positions));
        (touched.start * order.lane_size..touched.end * order.lane_size).map(|position| order.index(position))
    }

    /// The lanes that a run of input positions touches.
    pub fn touched(&self, positions: Range<usize>) -> Range<usize> {
        positions.start / self.input.lane_size..positions.end.div_ceil(self.input.lane_size)
    }
}
