//! WGSL subjects, through the library. Every test here needs an adapter, and fails without one.

mod batching;
mod binding;
mod contracts;
mod cost;
mod differences;
mod earned;
mod labelled;
mod large;
mod methods;
mod sanitizer;
mod small_op;
mod tangent_rules;
mod tricky;
mod triggers;
mod verdicts;
