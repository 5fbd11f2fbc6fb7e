// A second input that all rows share. The op's `row_dw` is one row's part of its gradient.

@group(0) @binding(6) var<uniform> parameters: u32;
@group(0) @binding(7) var<storage, read> w: array<u32>;
@group(0) @binding(8) var<storage, read_write> dw: array<u32>;

fn w_at(index: u32) -> f32 {
    return unpacked(W_TYPE, w[word_of(W_TYPE, index)], index);
}

@compute @workgroup_size(8)
fn backward_parameters(@builtin(global_invocation_id) id: vec3<u32>) {
    for (var index = 2u * id.x; index < min(2u * id.x + 2u, parameters); index++) {
        var sum = 0.0;
        for (row = 0u; row < size.rows; row++) { sum += row_dw(index); }
        let word = word_of(W_TYPE, index);
        dw[word] = packed(W_TYPE, dw[word], index, flawed(1u, index, sum));
    }
}
