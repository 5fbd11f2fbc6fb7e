// Mirrors `Record` in src/gpu/records.rs. The odd sum is `odd_high + odd_low`.
struct Record {
    odd_high: vec4<f32>,
    odd_low: vec4<f32>,
    even: vec4<f32>,
    noise_rss: f32,
    noise_sum: f32,
    moved: u32,
    broken: u32,
}
