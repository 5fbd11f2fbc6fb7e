// Mirrors `PredictionRecord` in src/gpu/records.rs. The sums are `high + low`.
struct Prediction {
    high: vec4<f32>,
    low: vec4<f32>,
    sizes: vec4<f32>,
    least_gain: f32,
    gain_norm: f32,
    // A bit for each gradient that is not finite in some member.
    broken: u32,
    members: u32,
}
