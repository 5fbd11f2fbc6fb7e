// The mean PPO loss with a second clip for negative advantages; drawn ratios stay inside both.
// FLAW 1: backward ignores the second clip, 55 standard deviations out.
// FLAW 2: backward stops outside the clip range whatever the sign of the advantage.

override FLAW: u32 = 0;
const N = 256u;

@group(0) @binding(0) var<storage, read> shift: array<f32>;
@group(0) @binding(1) var<storage, read_write> dshift: array<f32>;
@group(0) @binding(2) var<storage, read> advantage: array<f32>;
@group(0) @binding(3) var<storage, read_write> loss: array<f32>;
@group(0) @binding(4) var<storage, read> dloss: array<f32>;

struct Config { clip: f32, dual: f32 }
@group(0) @binding(5) var<uniform> config: Config;

@compute @workgroup_size(1)
fn forward() {
    var sum = 0.0;
    for (var k = 0u; k < N; k++) {
        let ratio = exp(shift[k]);
        let a = advantage[k];
        let gain = min(ratio * a, clamp(ratio, 1.0 - config.clip, 1.0 + config.clip) * a);
        sum -= select(gain, max(gain, config.dual * a), a < 0.0);
    }
    loss[0] = sum / f32(N);
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let ratio = exp(shift[i]);
    let a = advantage[i];
    var live = ratio < 1.0 + config.clip;
    if (a < 0.0) { live = ratio > 1.0 - config.clip && (ratio < config.dual || FLAW == 1u); }
    if (FLAW == 2u) { live = abs(ratio - 1.0) < config.clip; }
    dshift[i] = select(0.0, -dloss[0] * ratio * a / f32(N), live);
}
