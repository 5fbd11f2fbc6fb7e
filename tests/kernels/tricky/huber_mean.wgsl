// The mean Huber loss of residuals, with its threshold in a uniform, far beyond the usual residual.
// FLAW 1: backward never clips.
// FLAW 2: backward clips only from above.
// FLAW 3: backward starts to clip at 1.25 delta, so only 12 < |r| < 15 is wrong.

override FLAW: u32 = 0;
const N = 1024u;

@group(0) @binding(0) var<storage, read> r: array<f32>;
@group(0) @binding(1) var<storage, read_write> dr: array<f32>;
@group(0) @binding(2) var<storage, read_write> loss: array<f32>;
@group(0) @binding(3) var<storage, read> dloss: array<f32>;

struct Config { delta: f32 }
@group(0) @binding(4) var<uniform> config: Config;

@compute @workgroup_size(1)
fn forward() {
    var sum = 0.0;
    for (var k = 0u; k < N; k++) {
        let a = abs(r[k]);
        if (a <= config.delta) { sum += 0.5 * a * a; } else { sum += config.delta * (a - 0.5 * config.delta); }
    }
    loss[0] = sum / f32(N);
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    var g = clamp(r[i], -config.delta, config.delta);
    if (FLAW == 1u || (FLAW == 3u && abs(r[i]) < 1.25 * config.delta)) { g = r[i]; }
    if (FLAW == 2u) { g = min(r[i], config.delta); }
    dr[i] = dloss[0] * g / f32(N);
}
