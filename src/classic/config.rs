//! The step and tolerances of a classic check.

use crate::host::dtype::Dtype;

/// The type in which a backend stores its inputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    /// Single precision.
    F32,
    /// Double precision.
    F64,
}

/// Half of what `x + h` and `x − h` differ by once they are stored as `f32`.
pub fn realized_step(x: f64, h: f64) -> f64 {
    realized_step_with(x, h, Precision::F32)
}

/// Half of what `x + h` and `x − h` differ by once they are stored in `precision`.
pub fn realized_step_with(x: f64, h: f64, precision: Precision) -> f64 {
    let dtype = if precision == Precision::F32 { Dtype::F32 } else { Dtype::F64 };
    dtype.realized_span(x, h) / 2.0
}

/// The settings of [`gradcheck`](crate::gradcheck) and [`compare`](crate::compare).
#[derive(Debug, Clone)]
pub struct Config {
    /// How far each component is moved, up and down.
    pub step: f64,
    /// The relative difference within which a component passes.
    pub rel_tol: f64,
    /// A further difference that is excused, though it certifies nothing.
    pub abs_tol: f64,
    /// No component of this magnitude or less passes.
    pub floor: f64,
    /// The type in which the step is realized.
    pub precision: Precision,
}

impl Default for Config {
    fn default() -> Self {
        Self::f32_defaults()
    }
}

impl Config {
    /// For a backend that computes in `f32`.
    pub fn f32_defaults() -> Self {
        Self { step: 1e-2, rel_tol: 1e-3, abs_tol: 1e-4, floor: 2e-4, precision: Precision::F32 }
    }

    /// For a backend that computes in `f64`.
    pub fn f64_defaults() -> Self {
        Self { step: 1e-5, rel_tol: 1e-6, abs_tol: 1e-10, floor: 2e-10, precision: Precision::F64 }
    }

    /// Sets [`step`](Self::step).
    pub fn with_step(self, step: f64) -> Self {
        Self { step, ..self }
    }

    /// Sets [`rel_tol`](Self::rel_tol).
    pub fn with_rel_tol(self, rel_tol: f64) -> Self {
        Self { rel_tol, ..self }
    }

    /// Sets [`abs_tol`](Self::abs_tol).
    pub fn with_abs_tol(self, abs_tol: f64) -> Self {
        Self { abs_tol, ..self }
    }

    /// Sets [`floor`](Self::floor).
    pub fn with_floor(self, floor: f64) -> Self {
        Self { floor, ..self }
    }

    /// Sets [`precision`](Self::precision).
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }
}
