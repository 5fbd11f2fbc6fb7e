//! WGSL subjects, through the library. Every test here needs an adapter, and fails without one.

mod batching;
mod binding;
mod contracts;
mod cost;
mod devices;
mod differences;
mod earned;
mod labelled;
mod large;
mod methods;
mod small_op;
mod tangent_rules;
mod tricky;
mod verdicts;
