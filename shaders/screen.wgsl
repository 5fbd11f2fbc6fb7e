// Rules on each group under four weights, so that its sums need not leave the device. The result grows
// graver with each launch. Twin, with the reasons: `Screening::rule` in src/host/screening.rs.

// Mirrors `Screen` in src/gpu/params.rs.
struct Params {
    amplitudes: vec4<f32>,
    in_squares: vec4<u32>,
    threads: u32,
    weights: u32,
    lead: u32,
    output_epsilon: f32,
    idle_noise: f32,
    factor: f32,
    scatter: f32,
    backward_noise: f32,
}

// Mirrors `ResultRecord` in src/gpu/records.rs.
struct GroupResult {
    alarm: f32,
    limit: f32,
    flags: u32,
}

const ROUGH: u32 = 1u;
const MOVED: u32 = 2u;
const BROKEN: u32 = 4u;
const UNKNOWN: u32 = 8u;
const WRITTEN: u32 = 16u;
const UNWRITTEN: u32 = 32u;
const CURVED: u32 = 64u;

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> probes: array<Probe>;
@group(0) @binding(2) var<storage, read_write> near: array<Record>;
@group(0) @binding(3) var<storage, read_write> middle: array<Record>;
@group(0) @binding(4) var<storage, read_write> far: array<Record>;
@group(0) @binding(5) var<storage, read_write> predictions: array<Prediction>;
@group(0) @binding(6) var<storage, read_write> results: array<GroupResult>;

struct Estimate {
    slope: vec4<f32>,
    noise: vec4<f32>,
    roughness: vec4<f32>,
}

fn base_noise(record: Record, p: Params) -> vec4<f32> {
    return p.amplitudes * select(vec4(record.noise_sum), vec4(record.noise_rss), p.in_squares != vec4(0u));
}

fn noise_of(record: Record, p: Params) -> vec4<f32> {
    return hypot_all(base_noise(record, p), 0.2 * p.output_epsilon * (abs(record.odd_high) + abs(record.even)));
}

fn by_stencil(a: Record, b: Record, c: Record, size: f32, p: Params) -> Estimate {
    let central = array(a.odd_high / (2.0 * size), b.odd_high / (4.0 * size), c.odd_high / (8.0 * size));
    let slopes = array(central[0] + (central[0] - central[1]) / 3.0, central[1] + (central[1] - central[2]) / 3.0);
    let sixth_difference = (c.even - 4.0 * b.even) - 16.0 * (b.even - 4.0 * a.even);
    let idle = select(0.0, p.idle_noise, a.moved == 1u) * p.amplitudes;
    let noise = max(max(noise_of(a, p), noise_of(b, p)), max(noise_of(c, p) / 4.0, idle));
    return Estimate(slopes[0], noise / size, 0.76 * abs(slopes[1] - slopes[0]) + abs(sixth_difference) / (56.0 * size));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.threads) { return; }
    let a = near[thread];
    let b = middle[thread];
    let c = far[thread];
    let predicted = predictions[thread];
    let estimate = by_stencil(a, b, c, probes[thread].step_size, p);
    let uncertainty = 3.0 * estimate.noise + estimate.roughness;
    let backward = p.backward_noise * p.amplitudes * predicted.gain_norm;
    // The last term is for this stage's own rounding.
    let threshold = 1.5 * uncertainty + backward + 5.0 * p.scatter * predicted.sizes + 0x1p-22f * abs(predicted.high);
    let residual = abs(estimate.slope - p.factor * predicted.high);
    let is_known = a.broken + b.broken + c.broken == 0u;
    var result = results[thread];
    for (var weight = 0u; weight < p.weights; weight++) {
        let is_judged = is_known && ((predicted.broken >> weight) & 1u) == 0u && is_finite(bitcast<u32>(threshold[weight] + residual[weight]));
        if (is_judged) { result.alarm = max(result.alarm, min(residual[weight] / max(threshold[weight], 1.2e-38), 3e38)); }
        if (weight != p.lead) { continue; }
        if (is_judged && predicted.least_gain > 0.0) {
            result.limit = max(result.limit, (threshold[weight] + residual[weight] + uncertainty[weight] / 2.0) / predicted.least_gain);
        } else {
            result.flags |= UNKNOWN;
        }
        result.flags |= select(0u, ROUGH, !is_known || estimate.roughness[weight] > 8.0 * estimate.noise[weight]);
        result.flags |= select(0u, CURVED, !is_known || estimate.roughness[weight] > 4.0 * estimate.noise[weight]);
    }
    result.flags |= select(0u, MOVED, b.moved > 1u) | select(0u, BROKEN, predicted.broken != 0u);
    result.flags |= select(WRITTEN, UNWRITTEN, min(min(a.moved, b.moved), min(c.moved, predicted.members)) == 0u);
    results[thread] = result;
}
