//! The variants of each kind of op. Layouts, aliasing, zeros and ties are left to the engine, which
//! tries them in every check.

mod axes;
mod elementwise;
mod indexed;
mod losses;
mod matrices;
mod products;
mod windows;

pub(super) use self::indexed::Indices;
pub(super) use self::windows::{Takes, Window};

/// A long axis: odd, and past both a workgroup and the whole numbers that f16 holds.
pub(super) const LONG: usize = 2053;
/// Four axes, even and odd.
const IMAGES: [usize; 4] = [2, 4, 2, 3];
