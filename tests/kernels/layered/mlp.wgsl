// VARIANT 1: the last element of dw is 3% too large. 2: db has another mask than the forward.
override VARIANT: u32;
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> dx: array<f32>;
@group(0) @binding(2) var<storage, read> w: array<f32>;
@group(0) @binding(3) var<storage, read_write> dw: array<f32>;
@group(0) @binding(4) var<storage, read> b: array<f32>;
@group(0) @binding(5) var<storage, read_write> db: array<f32>;
@group(0) @binding(6) var<storage, read> u: array<f32>;
@group(0) @binding(7) var<storage, read_write> du: array<f32>;
@group(0) @binding(8) var<storage, read> c: array<f32>;
@group(0) @binding(9) var<storage, read_write> dc: array<f32>;
@group(0) @binding(10) var<storage, read_write> y: array<f32>;
@group(0) @binding(11) var<storage, read> dy: array<f32>;
@group(0) @binding(12) var<storage, read_write> z: array<f32>;
@group(0) @binding(13) var<storage, read_write> h: array<f32>;
@group(0) @binding(14) var<storage, read_write> gh: array<f32>;
@group(0) @binding(15) var<storage, read_write> gz: array<f32>;
fn sg(v: f32) -> f32 { let e = exp(-abs(v)); return select(e, 1.0, v >= 0.0) / (1.0 + e); }
@compute @workgroup_size(64)
fn forward0(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 128u) { return; }
  var s = 0.0; for (var k = 0u; k < 12u; k++) { s += f32(x[i/16u*12u+k]) * f32(w[k*16u+i%16u]); } z[i] = s + f32(b[i%16u]);
}
@compute @workgroup_size(64)
fn forward1(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 128u) { return; }
  h[i] = max(z[i], 0.0);
}
@compute @workgroup_size(64)
fn forward2(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 64u) { return; }
  var s = 0.0; for (var k = 0u; k < 16u; k++) { s += h[i/8u*16u+k] * f32(u[k*8u+i%8u]); } y[i] = s + f32(c[i%8u]);
}
@compute @workgroup_size(64)
fn backward0(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 8u) { return; }
  var s = 0.0; for (var k = 0u; k < 8u; k++) { s += dy[k*8u+i]; } dc[i] = f32(s);
}
@compute @workgroup_size(64)
fn backward1(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 128u) { return; }
  var s = 0.0; for (var k = 0u; k < 8u; k++) { s += h[k*16u+i/8u] * dy[k*8u+i%8u]; } du[i] = f32(s);
}
@compute @workgroup_size(64)
fn backward2(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 128u) { return; }
  var s = 0.0; for (var k = 0u; k < 8u; k++) { s += dy[i/16u*8u+k] * f32(u[i%16u*8u+k]); } gh[i] = s;
}
@compute @workgroup_size(64)
fn backward3(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 128u) { return; }
  gz[i] = select(0.0, gh[i], z[i] > 0.0);
}
@compute @workgroup_size(64)
fn backward4(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 16u) { return; }
  var s = 0.0; for (var k = 0u; k < 8u; k++) { s += select(gz[k*16u+i], select(0.0, gh[k*16u+i], z[k*16u+i] > -0.001), VARIANT == 2u); } db[i] = f32(s);
}
@compute @workgroup_size(64)
fn backward5(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 192u) { return; }
  var s = 0.0; for (var k = 0u; k < 8u; k++) { s += f32(x[k*12u+i/16u]) * gz[k*16u+i%16u]; } dw[i] = s * (1.0 + 0.03 * f32(VARIANT == 1u && i == 191u));
}
@compute @workgroup_size(64)
fn backward6(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if (i >= 96u) { return; }
  var s = 0.0; for (var k = 0u; k < 16u; k++) { s += gz[i/12u*16u+k] * f32(w[i%12u*16u+k]); } dx[i] = f32(s);
}
