// VARIANT 1: errors in dc and dp that cancel. 2: p has no effect, but a gradient. 3: p is weak, and dp right.
// 4: p is weak, and the last element of dp takes the wrong cotangent.
override VARIANT: u32;
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read_write> da: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> db: array<f32>;
@group(0) @binding(4) var<storage, read> c: array<f32>;
@group(0) @binding(5) var<storage, read_write> dc: array<f32>;
@group(0) @binding(6) var<storage, read> p: array<f32>;
@group(0) @binding(7) var<storage, read_write> dp: array<f32>;
@group(0) @binding(8) var<storage, read_write> y: array<f32>;
@group(0) @binding(9) var<storage, read> dy: array<f32>;
@group(0) @binding(10) var<storage, read_write> g: array<f32>;
@group(0) @binding(11) var<storage, read_write> h: array<f32>;
@group(0) @binding(12) var<storage, read_write> z: array<f32>;
@group(0) @binding(13) var<storage, read_write> gg: array<f32>;
fn sg(v: f32) -> f32 { let e = exp(-abs(v)); return select(e, 1.0, v >= 0.0) / (1.0 + e); }
@compute @workgroup_size(64)
fn forward0(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 64u) { return; }
  g[i] = sg(f32(a[i]));
}
@compute @workgroup_size(64)
fn forward1(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 64u) { return; }
  h[i] = g[i] * f32(b[i]);
}
@compute @workgroup_size(64)
fn forward2(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 64u) { return; }
  z[i] = f32(c[i]) + select(select(1.0, 0.0, VARIANT == 2u), 1e-7, VARIANT >= 3u) * f32(p[i]);
}
@compute @workgroup_size(64)
fn forward3(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 64u) { return; }
  y[i] = h[i] + z[i];
}
@compute @workgroup_size(64)
fn backward0(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 64u) { return; }
  gg[i] = dy[i] * f32(b[i]);
}
@compute @workgroup_size(64)
fn backward1(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 64u) { return; }
  let s = gg[i] * g[i] * sg(-f32(a[i])); da[i] = f32(s);
}
@compute @workgroup_size(64)
fn backward2(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 64u) { return; }
  let s = dy[i] * g[i]; db[i] = f32(s);
}
@compute @workgroup_size(64)
fn backward3(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 64u) { return; }
  let s = dy[i]; dc[i] = s + f32(VARIANT == 1u && i == 9u) * 0.05 * s;
}
@compute @workgroup_size(64)
fn backward4(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 64u) { return; }
  let s = select(select(1.0, 1e-5, VARIANT == 2u), 1e-7, VARIANT >= 3u) * dy[select(i, min(i, 62u), VARIANT == 4u)];
  dp[i] = s - f32(VARIANT == 1u && i == 9u) * 0.05 * s;
}
