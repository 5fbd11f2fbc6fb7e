// A curve through each row's eight keys, held, linear or eased as a constant says.
// FLAW 1: mode 3 falls to the linear slope.
// FLAW 2: a held key shares its gradient as if it were linear.

override FLAW: u32 = 0;
const N = 60u;

@group(0) @binding(0) var<storage, read> keys: array<f32>;
@group(0) @binding(1) var<storage, read_write> dkeys: array<f32>;
@group(0) @binding(2) var<storage, read> time: array<f32>;
@group(0) @binding(3) var<storage, read_write> dtime: array<f32>;
@group(0) @binding(4) var<storage, read> mode: array<u32>;
@group(0) @binding(5) var<storage, read_write> y: array<f32>;
@group(0) @binding(6) var<storage, read> dy: array<f32>;

fn load(i: u32) -> array<f32, 8> {
    var row: array<f32, 8>;
    for (var k = 0u; k < 8u; k++) { row[k] = keys[8u * i + k]; }
    return row;
}

fn between(row: array<f32, 8>, at: u32, t: f32) -> f32 { return fma(t, row[at + 1u] - row[at], row[at]); }

fn ease(kind: u32, t: f32) -> f32 {
    switch kind {
        case 0u: { return 0.0; }
        case 2u, 3u: { return t * t * (3.0 - 2.0 * t); }
        default: { return t; }
    }
}

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let parts = modf(time[i]);
    y[i] = between(load(i), u32(parts.whole), ease(mode[i], parts.fract));
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let at = u32(time[i]);
    let t = time[i] - f32(at);
    let share = select(ease(mode[i], t), t, FLAW == 2u && mode[i] == 0u);
    for (var k = 0u; k < 8u; k++) { dkeys[8u * i + k] = dy[i] * (f32(k == at) * (1.0 - share) + f32(k == at + 1u) * share); }
    var rate = f32(mode[i] != 0u);
    if (mode[i] == 2u || (mode[i] == 3u && FLAW != 1u)) { rate = 6.0 * t * (1.0 - t); }
    dtime[i] = dy[i] * rate * (keys[8u * i + at + 1u] - keys[8u * i + at]);
}
