// Blends the rays reflected and refracted by a sloped surface, and crosses the result with an axis.
// FLAW 1: the blend weight is taken as constant.
// FLAW 2: the square root of refraction is taken as constant in eta.
// FLAW 3: the normal is taken as if it were of unit length already.

override FLAW: u32 = 0;
const N = 96u;

@group(0) @binding(0) var<storage, read> slope: array<vec2<f32>>;
@group(0) @binding(1) var<storage, read_write> dslope: array<vec2<f32>>;
@group(0) @binding(2) var<storage, read> eta: array<f32>;
@group(0) @binding(3) var<storage, read_write> deta: array<f32>;
@group(0) @binding(4) var<storage, read_write> y: array<f32>;
@group(0) @binding(5) var<storage, read> dy: array<f32>;

const RAY = vec3(0.36, 0.48, -0.8);
const AXIS = vec3(0.2, -0.5, 0.7);

struct Hit { normal: vec3<f32>, cosine: f32, rays: array<vec3<f32>, 2> }

fn trace(i: u32) -> Hit {
    let n = normalize(vec3(slope[i], 1.0));
    return Hit(n, -dot(n, RAY), array(reflect(RAY, n), refract(RAY, n, eta[i])));
}

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let hit = trace(i);
    let v = cross(mix(hit.rays[0], hit.rays[1], smoothstep(0.3, 0.9, hit.cosine)), AXIS);
    for (var k = 0u; k < 3u; k++) { y[3u * i + k] = v[k]; }
}

@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if (i >= N) { return; }
    let hit = trace(i);
    let n = hit.normal;
    let c = hit.cosine;
    let e = eta[i];
    let g = cross(AXIS, vec3(dy[3u * i], dy[3u * i + 1u], dy[3u * i + 2u]));
    let t = saturate((c - 0.3) / 0.6);
    let blend = t * t * (3.0 - 2.0 * t);
    let root = sqrt(1.0 - e * e * (1.0 - c * c));
    var dc = dot(g, n) * mix(2.0, e - e * e * c / root, blend);
    if (FLAW != 1u) { dc += dot(g, hit.rays[1] - hit.rays[0]) * 10.0 * t * (1.0 - t); }
    var dn = g * mix(2.0 * c, e * c - root, blend) - dc * RAY;
    if (FLAW != 3u) { dn = (dn - n * dot(n, dn)) * n.z; }
    dslope[i] = dn.xy;
    deta[i] = blend * dot(g, RAY + n * (c + select(e * (1.0 - c * c) / root, 0.0, FLAW == 2u)));
}
