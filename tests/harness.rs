//! Case files and a slice of the burn suite as ordinary tests. `GRADPROBE_SUITE=all` gives the whole suite.

/// Cases with known faults, and a few of each kind without.
#[cfg(feature = "burn-wgpu")]
const SLICE: [&str; 10] = [
    "burn/elu/plain",
    "burn/gelu/plain",
    "burn/mask_fill/broadcast_",
    "burn/gather_nd/crowded",
    "burn/tanh/",
    "burn/softmax/",
    "burn/mul/broadcast_",
    "burn/matmul/plain",
    "burn/conv1d/plain",
    "burn/max_pool2d/plain",
];

fn main() {
    let harness = gradprobe::Harness::new();
    #[cfg(feature = "burn-wgpu")]
    let harness = {
        let whole = std::env::var_os("GRADPROBE_SUITE").is_some_and(|suite| suite == "all");
        harness.burn_suite().retain(|name| whole || SLICE.iter().any(|start| name.starts_with(start)))
    };
    harness.case_files("benches/kernels").run()
}
