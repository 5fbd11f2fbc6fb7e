// What four gradients predict for each probe: Σ aᵢvᵢ. `GRADIENT_CODEC` says how they are stored, and
// `REALIZED` whether v is what the stored elements really move by in a stencil.
// Twin: `predict` in src/host/twins/tensors.rs.

@group(0) @binding(1) var<storage, read_write> probes: array<Probe>;
@group(0) @binding(2) var<storage, read_write> base: array<u32>;
@group(0) @binding(3) var<storage, read_write> gradient0: array<u32>;
@group(0) @binding(4) var<storage, read_write> gradient1: array<u32>;
@group(0) @binding(5) var<storage, read_write> gradient2: array<u32>;
@group(0) @binding(6) var<storage, read_write> gradient3: array<u32>;
@group(0) @binding(7) var<storage, read_write> predictions: array<Prediction>;

// The XOR keeps a compiler from cancelling x against itself.
fn span(x: f32, shift: f32, zero: u32) -> f32 {
    return bitcast<f32>(decode(encode(x + shift) ^ zero)) - bitcast<f32>(decode(encode(x - shift) ^ zero));
}

// Twin: `Probe::realized_gain` in src/host/batch.rs.
fn realized(probe: Probe, nominal: f32, x: f32, zero: u32) -> f32 {
    let near = span(x, probe.step_size * nominal, zero);
    let far = span(x, 2.0 * probe.step_size * nominal, zero);
    return select((near + (near - far / 2.0) / 3.0) / (2.0 * probe.step_size), 0.0, near == 0.0);
}

fn gradients_at(index: u32) -> vec4<u32> {
    let halves = min(GRADIENT_CODEC, 1u);
    let word = index >> halves;
    let words = vec4(gradient0[word], gradient1[word], gradient2[word], gradient3[word]);
    let stored = (words >> vec4((index & halves) * 16u)) & vec4(0xffffffffu >> (16u * halves));
    return vec4(
        decode_as(GRADIENT_CODEC, stored.x),
        decode_as(GRADIENT_CODEC, stored.y),
        decode_as(GRADIENT_CODEC, stored.z),
        decode_as(GRADIENT_CODEC, stored.w),
    );
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let thread = thread_number(id, grid);
    if (thread >= params.threads) { return; }
    let probe = probes[thread];
    let zero = params.zero;
    var sum = Sum();
    var found = Prediction(vec4(0.0), vec4(0.0), vec4(0.0), 3.4e38, 0.0, 0u, probe.len);
    for (var position = probe.start; position < probe.start + probe.len; position++) {
        let index = index_at(position);
        let x = decode(element_of(base[index / PER_WORD], index));
        var moved = gain(probe, index, x);
        if (REALIZED) { moved = realized(probe, moved, bitcast<f32>(x), zero); }
        let gradients = gradients_at(index);
        let finite = are_finite(gradients);
        let terms = moved * bitcast<vec4<f32>>(select(vec4(0u), gradients, finite));
        sum = add(sum, terms, zero);
        found.sizes = hypot_all(found.sizes, abs(terms));
        found.least_gain = min(found.least_gain, abs(moved));
        found.gain_norm = hypot(found.gain_norm, abs(moved));
        found.broken |= dot(vec4<u32>(!finite), vec4(1u, 2u, 4u, 8u));
    }
    found.high = high_part(sum, zero);
    found.low = low_part(sum, zero);
    predictions[thread] = found;
}
