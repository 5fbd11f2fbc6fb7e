// A weighted histogram with linear binning, added by compare-exchange in workgroup memory and then in storage.
// FLAW 1: the gradient of the position leaves out the mass.
// FLAW 2: the two shares are swapped.

override FLAW: u32 = 0;
const N = 256u;

@group(0) @binding(0) var<storage, read> at: array<f32>;
@group(0) @binding(1) var<storage, read_write> dat: array<f32>;
@group(0) @binding(2) var<storage, read> mass: array<f32>;
@group(0) @binding(3) var<storage, read_write> dmass: array<f32>;
@group(0) @binding(4) var<storage, read_write> bins: array<atomic<u32>>;
@group(0) @binding(5) var<storage, read> dbins: array<f32>;

var<workgroup> local_bins: array<atomic<u32>, 16>;

fn add_local(k: u32, v: f32) {
    var old = atomicLoad(&local_bins[k]);
    loop {
        let result = atomicCompareExchangeWeak(&local_bins[k], old, bitcast<u32>(bitcast<f32>(old) + v));
        old = result.old_value;
        if (result.exchanged) { break; }
    }
}

@compute @workgroup_size(64)
fn forward(@builtin(workgroup_id) wg: vec3<u32>, @builtin(local_invocation_index) t: u32) {
    let i = wg.x * 64u + t;
    add_local(u32(at[i]), mass[i] * (1.0 - fract(at[i])));
    add_local(u32(at[i]) + 1u, mass[i] * fract(at[i]));
    workgroupBarrier();
    if (t >= 16u) { return; }
    let v = bitcast<f32>(atomicLoad(&local_bins[t]));
    loop {
        let old = atomicLoad(&bins[t]);
        if (atomicCompareExchangeWeak(&bins[t], old, bitcast<u32>(bitcast<f32>(old) + v)).exchanged) { break; }
    }
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let k = u32(at[i]);
    dat[i] = (dbins[k + 1u] - dbins[k]) * select(mass[i], 1.0, FLAW == 1u);
    dmass[i] = mix(dbins[k], dbins[k + 1u], select(fract(at[i]), 1.0 - fract(at[i]), FLAW == 2u));
}
