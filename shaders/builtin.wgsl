// Puts a builtin's result in the place of each argument. `call` is written from the table of builtins.

@group(0) @binding(0) var<storage, read_write> values: array<f32>;

@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3<u32>) {
    values[id.x] = call(values[id.x]);
}
