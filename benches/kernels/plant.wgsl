// Adds an error to one element of a gradient. It is linear in the cotangent, so only probes can see it.

struct Plant {
    index: u32,
    error: f32,
}

@group(0) @binding(0) var<uniform> planted: Plant;
@group(0) @binding(1) var<storage, read> dy: array<f32>;
@group(0) @binding(2) var<storage, read_write> dx: array<f32>;

@compute @workgroup_size(1)
fn plant() {
    dx[planted.index] += planted.error * dy[planted.index % arrayLength(&dy)];
}
