//! Each rule of the tangent rewrite, against f64 differences of a Rust twin at seeded random points.
//!
//! Backward multiplies by the twin's Jacobian, so a check by tangents alone is ok only if the rule is right.

use std::array::from_fn;
use std::ops::Range;

use gradprobe::{Buffer, Check, CheckReport, Input, Method, Pass, Shader};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

type Vector = [f64; 3];
/// What the shader computes from `a`, `b` and `c`.
type Twin = fn(Vector, Vector, Vector) -> Vector;

const POINTS: usize = 32;
const ANY: Range<f64> = -2.0..2.0;
const POSITIVE: Range<f64> = 0.2..3.0;
const UNIT: Range<f64> = -0.9..0.9;

/// Four invocations run `rule` on each point. `own` deals a vector out among them, for subgroup operations.
const FRAME: &str = "
    @group(0) @binding(0) var<storage, read> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @group(0) @binding(2) var<storage, read> dy: array<f32>;
    @group(0) @binding(3) var<storage, read_write> dx: array<f32>;
    @group(0) @binding(4) var<storage, read> jacobian: array<f32>;
    fn load(at: u32) -> vec3f { return vec3(x[at], x[at + 1u], x[at + 2u]); }
    var<private> lane: u32;
    fn own(v: vec3f) -> f32 { return v[lane % 3u]; }
    @compute @workgroup_size(4) fn forward(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) k: u32) {
        lane = k;
        let result = rule(load(9u * id.x), load(9u * id.x + 3u), load(9u * id.x + 6u));
        if (k < 3u) { y[3u * id.x + k] = result[k]; }
    }
    @compute @workgroup_size(1) fn backward(@builtin(workgroup_id) id: vec3u) {
        var sum = 0.0;
        for (var k = 0u; k < 3u; k++) { sum += jacobian[3u * id.x + k] * dy[id.x / 9u * 3u + k]; }
        dx[id.x] = sum;
    }";

fn jacobian(twin: Twin, point: &[f64]) -> impl Iterator<Item = f64> {
    const STEP: f64 = 1e-7;
    let moved = move |moved: usize, by: f64| {
        let [a, b, c] = from_fn(|vector| from_fn(|k| point[3 * vector + k] + by * f64::from(3 * vector + k == moved)));
        twin(a, b, c)
    };
    (0..9).flat_map(move |at| zip(moved(at, STEP), moved(at, -STEP), |up, down| (up - down) / (2.0 * STEP)))
}

/// `source` declares `rule`.
fn check(source: &str, range: Range<f64>, twin: Twin) -> CheckReport {
    let mut random = ChaCha8Rng::seed_from_u64(source.len() as u64);
    let x: Vec<f64> = (0..9 * POINTS).map(|_| f64::from(random.random_range(range.clone()) as f32)).collect();
    let slopes: Vec<f64> = x.chunks(9).flat_map(|point| jacobian(twin, point)).collect();
    Check::wgsl(source, Shader::source(format!("{FRAME}\n{source}")))
        .input(Input::values([x.len()], x).grad("dx"))
        .constant(Input::values([slopes.len()], slopes).named("jacobian"))
        .output(Buffer::new("y", [3 * POINTS]).grad("dy"))
        .forward(Pass::new("forward").workgroups([POINTS]))
        .backward(Pass::new("backward").workgroups([9 * POINTS]))
        .method(Method::Tangents)
        .special_values(false)
        .batched(false)
        .run()
        .unwrap_or_else(|error| panic!("{source}: {error}"))
}

fn returning(expression: &str) -> String {
    format!("fn rule(a: vec3f, b: vec3f, c: vec3f) -> vec3f {{ return {expression}; }}")
}

fn hold(rules: &[(&str, Range<f64>, Twin)]) {
    for (expression, range, twin) in rules {
        let source = if expression.contains("fn rule") { expression.to_string() } else { returning(expression) };
        check(&source, range.clone(), *twin).assert_ok();
    }
}

fn zip(a: Vector, b: Vector, f: impl Fn(f64, f64) -> f64) -> Vector {
    from_fn(|k| f(a[k], b[k]))
}

fn dot(a: Vector, b: Vector) -> f64 {
    zip(a, b, |a, b| a * b).iter().sum()
}

fn cross(a: Vector, b: Vector) -> Vector {
    from_fn(|k| a[(k + 1) % 3] * b[(k + 2) % 3] - a[(k + 2) % 3] * b[(k + 1) % 3])
}

/// The matrix with these columns, times `v`.
fn apply(columns: [Vector; 3], v: Vector) -> Vector {
    from_fn(|row| dot(columns.map(|column| column[row]), v))
}

fn refract(i: Vector, n: Vector, eta: f64) -> Vector {
    let k = 1.0 - eta * eta * (1.0 - dot(n, i).powi(2));
    if k < 0.0 { [0.0; 3] } else { zip(i, n, |own, normal| eta * own - (eta * dot(n, i) + k.sqrt()) * normal) }
}

#[test]
fn a_wrong_slope_would_be_seen() {
    check(&returning("sin(a)"), ANY, |a, _, _| a.map(|a| 1.005 * a.sin())).assert_fault();
}

#[test]
fn trigonometry() {
    hold(&[
        ("sin(a)", ANY, |a, _, _| a.map(f64::sin)),
        ("cos(a)", ANY, |a, _, _| a.map(f64::cos)),
        ("tan(a)", UNIT, |a, _, _| a.map(f64::tan)),
        ("sinh(a)", ANY, |a, _, _| a.map(f64::sinh)),
        ("cosh(a)", ANY, |a, _, _| a.map(f64::cosh)),
        ("tanh(a)", ANY, |a, _, _| a.map(f64::tanh)),
        ("asin(a)", UNIT, |a, _, _| a.map(f64::asin)),
        ("acos(a)", UNIT, |a, _, _| a.map(f64::acos)),
        ("atan(a)", ANY, |a, _, _| a.map(f64::atan)),
        ("atan2(a, b)", ANY, |a, b, _| zip(a, b, f64::atan2)),
        ("asinh(a)", ANY, |a, _, _| a.map(f64::asinh)),
        ("acosh(a)", 1.2..4.0, |a, _, _| a.map(f64::acosh)),
        ("atanh(a)", UNIT, |a, _, _| a.map(f64::atanh)),
        ("radians(a)", ANY, |a, _, _| a.map(f64::to_radians)),
        ("degrees(a)", ANY, |a, _, _| a.map(f64::to_degrees)),
    ]);
}

#[test]
fn powers_and_logarithms() {
    fn fraction(a: f64) -> f64 {
        a / (a.abs().log2().floor() + 1.0).exp2()
    }
    hold(&[
        ("exp(a)", ANY, |a, _, _| a.map(f64::exp)),
        ("exp2(a)", ANY, |a, _, _| a.map(f64::exp2)),
        ("log(a)", POSITIVE, |a, _, _| a.map(f64::ln)),
        ("log2(a)", POSITIVE, |a, _, _| a.map(f64::log2)),
        ("sqrt(a)", POSITIVE, |a, _, _| a.map(f64::sqrt)),
        ("inverseSqrt(a)", POSITIVE, |a, _, _| a.map(|a| a.powf(-0.5))),
        ("pow(a, b)", POSITIVE, |a, b, _| zip(a, b, f64::powf)),
        ("ldexp(a, vec3(3, -1, 0))", ANY, |a, _, _| zip(a, [8.0, 0.5, 1.0], |a, power| a * power)),
        ("frexp(a).fract", POSITIVE, |a, _, _| a.map(fraction)),
    ]);
}

#[test]
fn kinks_and_jumps() {
    fn smoothstep(low: f64, high: f64, x: f64) -> f64 {
        let t = ((x - low) / (high - low)).clamp(0.0, 1.0);
        t * t * (3.0 - 2.0 * t)
    }
    hold(&[
        ("abs(a)", ANY, |a, _, _| a.map(f64::abs)),
        ("min(a, b)", ANY, |a, b, _| zip(a, b, f64::min)),
        ("max(a, b)", ANY, |a, b, _| zip(a, b, f64::max)),
        ("clamp(2.0 * a, b - 2.0, c + 2.0)", ANY, |a, b, c| from_fn(|k| (2.0 * a[k]).clamp(b[k] - 2.0, c[k] + 2.0))),
        ("saturate(a)", ANY, |a, _, _| a.map(|a| a.clamp(0.0, 1.0))),
        ("fract(a)", ANY, |a, _, _| a.map(|a| a - a.floor())),
        ("modf(a).fract + b * modf(a).whole", ANY, |a, b, _| zip(a, b, |a, b| a.fract() + b * a.trunc())),
        ("b * (floor(a) + ceil(a) + trunc(a) + round(a))", ANY, |a, b, _| {
            zip(a, b, |a, b| b * (a.floor() + a.ceil() + a.trunc() + a.round_ties_even()))
        }),
        ("b * (sign(a) + step(c, a) + vec3f(vec3i(a)))", ANY, |a, b, c| {
            from_fn(|k| b[k] * (a[k].signum() + f64::from(a[k] >= c[k]) + a[k].trunc()))
        }),
        ("select(a, b, c > a)", ANY, |a, b, c| from_fn(|k| if c[k] > a[k] { b[k] } else { a[k] })),
        ("smoothstep(a - 2.0, b + 2.0, c)", ANY, |a, b, c| from_fn(|k| smoothstep(a[k] - 2.0, b[k] + 2.0, c[k]))),
        ("a % b", POSITIVE, |a, b, _| zip(a, b, |a, b| a % b)),
    ]);
}

#[test]
fn arithmetic_and_geometry() {
    hold(&[
        ("-a * b + c / (b - 3.0) - a.zxy", ANY, |a, b, c| {
            from_fn(|k| c[k] / (b[k] - 3.0) - a[k] * b[k] - a[(k + 2) % 3])
        }),
        ("a.x * b + c / a.y - vec3(a.z)", POSITIVE, |a, b, c| zip(b, c, |b, c| a[0] * b + c / a[1] - a[2])),
        ("fma(a, b, c)", ANY, |a, b, c| from_fn(|k| a[k] * b[k] + c[k])),
        ("mix(a, b, c) + mix(b, c, a.x)", ANY, |a, b, c| {
            from_fn(|k| a[k] + (b[k] - a[k]) * c[k] + b[k] + (c[k] - b[k]) * a[0])
        }),
        ("vec3(dot(a, b), length(c), distance(a, c))", ANY, |a, b, c| {
            let gap = zip(a, c, |a, c| a - c);
            [dot(a, b), dot(c, c).sqrt(), dot(gap, gap).sqrt()]
        }),
        ("cross(a, b)", ANY, |a, b, _| cross(a, b)),
        ("normalize(a)", ANY, |a, _, _| a.map(|own| own / dot(a, a).sqrt())),
        ("faceForward(a, b, c)", ANY, |a, b, c| a.map(|a| -a * dot(b, c).signum())),
        ("reflect(a, b)", ANY, |a, b, _| zip(a, b, |own, normal| own - 2.0 * dot(a, b) * normal)),
        ("refract(a, b, c.x)", UNIT, |a, b, c| refract(a, b, c[0])),
    ]);
}

#[test]
fn matrices() {
    hold(&[
        ("mat3x3(a, b, c) * a", ANY, |a, b, c| apply([a, b, c], a)),
        ("b * mat3x3(a, b, c)", ANY, |a, b, c| [a, b, c].map(|column| dot(b, column))),
        ("(mat3x3(a, b, c) * mat3x3(c, a, b))[1]", ANY, |a, b, c| apply([a, b, c], a)),
        ("(c.x * mat2x3(a, b) - mat2x3(b, c) + mat2x3(c, a) * b.y)[0]", ANY, |a, b, c| {
            from_fn(|k| c[0] * a[k] - b[k] + c[k] * b[1])
        }),
        ("transpose(mat3x3(a, b, c))[2]", ANY, |a, b, c| [a[2], b[2], c[2]]),
        ("vec3(determinant(mat3x3(a, b, c)), determinant(mat2x2(a.xy, b.xy)), 0.0)", ANY, |a, b, c| {
            [dot(a, cross(b, c)), cross(a, b)[2], 0.0]
        }),
    ]);
}

#[test]
fn narrower_floats_and_bits() {
    // Rounding to a narrower float counts as the identity.
    hold(&[
        ("quantizeToF16(a) - b", ANY, |a, b, _| zip(a, b, |a, b| a - b)),
        ("vec3(unpack2x16float(pack2x16float(a.xy)).yx, b.x)", ANY, |a, b, _| [a[1], a[0], b[0]]),
        ("bitcast<vec3f>(bitcast<vec3u>(a)) * b", ANY, |a, b, _| zip(a, b, |a, b| a * b)),
        ("bitcast<vec3f>(bitcast<vec3u>(a) & vec3(0x7fffffffu))", ANY, |a, _, _| a.map(f64::abs)),
        ("bitcast<vec3f>(bitcast<vec3u>(a) ^ vec3(0x80000000u))", ANY, |a, _, _| a.map(|a| -a)),
        (
            "fn rule(a: vec3f, b: vec3f, c: vec3f) -> vec3f {
                let pair = (bitcast<u32>(a.x) >> 16u) | (bitcast<u32>(b.y) & 0xffff0000u);
                return vec3(bitcast<f32>(pair & 0xffff0000u), 2.0 * bitcast<f32>(pair << 16u), 0.0) + 8.0 * c;
            }",
            ANY,
            |a, b, c| zip([b[1], 2.0 * a[0], 0.0], c, |own, c| own + 8.0 * c),
        ),
    ]);
}

#[test]
fn memory_and_control_flow() {
    hold(&[
        (
            "struct Pair { count: u32, parts: array<vec3f, 2> }
            var<private> carried: vec3f;
            fn scale(pair: ptr<function, Pair>, by: f32) -> f32 { (*pair).parts[(*pair).count] *= by; return by * by; }
            fn rule(a: vec3f, b: vec3f, c: vec3f) -> vec3f {
                var pair = Pair(1u, array(a, b));
                carried = c;
                carried.y = scale(&pair, c.x);
                let copy = pair;
                return copy.parts[0] * copy.parts[1] + carried;
            }",
            ANY,
            |a, b, c| from_fn(|k| a[k] * b[k] * c[0] + [c[0], c[0] * c[0], c[2]][k]),
        ),
        (
            "fn rule(a: vec3f, b: vec3f, c: vec3f) -> vec3f {
                var state = a;
                var round = 0u;
                loop {
                    switch round { case 1u: { continue; } case 2u: { state += c; } default: { state = sin(state) * b; } }
                    continuing { round++; break if round == 4u; }
                }
                if (a.x > 1.0) { return state; }
                return -state;
            }",
            ANY,
            |a, b, c| from_fn(|k| (a[k].sin() * b[k] + c[k]).sin() * b[k] * (a[0] - 1.0).signum()),
        ),
        (
            "var<workgroup> kept: array<vec3f, 2>;
            var<workgroup> total: atomic<u32>;
            fn add(term: f32) {
                var seen = atomicLoad(&total);
                loop {
                    let tried = atomicCompareExchangeWeak(&total, seen, bitcast<u32>(bitcast<f32>(seen) + term));
                    if (tried.exchanged) { break; }
                    seen = tried.old_value;
                }
            }
            fn rule(a: vec3f, b: vec3f, c: vec3f) -> vec3f {
                if (lane == 2u) { kept[1] = a * b; }
                add(c.x * a.y);
                add(c.z);
                workgroupBarrier();
                return workgroupUniformLoad(&kept[1]) + kept[0] + bitcast<f32>(atomicLoad(&total));
            }",
            ANY,
            |a, b, c| zip(a, b, |own, b| own * b + 4.0 * (c[0] * a[1] + c[2])),
        ),
    ]);
}

#[test]
fn subgroups() {
    hold(&[
        ("b * subgroupAdd(own(a))", ANY, |a, b, _| b.map(|b| b * (2.0 * a[0] + a[1] + a[2]))),
        ("vec3(subgroupMul(own(a)))", ANY, |a, _, _| [a[0] * a[0] * a[1] * a[2]; 3]),
        ("vec3(subgroupMax(own(a)), subgroupMin(own(b)), 0.0)", ANY, |a, b, _| {
            [a[0].max(a[1]).max(a[2]), b[0].min(b[1]).min(b[2]), 0.0]
        }),
        ("vec3(subgroupInclusiveAdd(own(a)) + subgroupExclusiveAdd(own(b)))", ANY, |a, b, _| {
            [a[0], a[0] + a[1] + b[0], a[0] + a[1] + a[2] + b[0] + b[1]]
        }),
        ("vec3(subgroupInclusiveMul(own(a)) + subgroupExclusiveMul(own(b)))", ANY, |a, b, _| {
            [a[0] + 1.0, a[0] * a[1] + b[0], a[0] * a[1] * a[2] + b[0] * b[1]]
        }),
        (
            "vec3(subgroupBroadcast(own(a), 2u), subgroupBroadcastFirst(own(b)), subgroupShuffle(own(c), 1u))",
            ANY,
            |a, b, c| [a[2], b[0], c[1]],
        ),
        (
            "vec3(subgroupShuffleDown(own(a), 1u), subgroupShuffleUp(own(b), 1u), subgroupShuffleXor(own(c), 3u))",
            ANY,
            |a, b, c| [a[1], b[0], c[1]],
        ),
        ("vec3(quadSwapX(own(a)), quadSwapDiagonal(own(b)), quadBroadcast(own(c), 0u))", ANY, |a, b, c| {
            [a[1], b[2], c[0]]
        }),
    ]);
}
