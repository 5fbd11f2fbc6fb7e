//! WGSL subjects, through the library. Every test here needs an adapter, and fails without one.

mod batching;
mod binding;
mod contracts;
mod cost;
mod labelled;
mod large;
mod small_op;
mod verdicts;
