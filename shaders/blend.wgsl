// Makes one tensor from up to four others, element by element. Twin, with the meaning of each: src/host/blend.rs.

const LARGEST = 0u;
const INVERSE = 1u;
const SCALED = 2u;
const MOVED = 3u;
const NUDGED = 4u;
const MASKED = 5u;

// Mirrors `Blending` in src/gpu/params.rs.
struct Params {
    numbers: vec4<f32>,
    codecs: vec4<u32>,
    further: vec2<f32>,
    words: vec2<u32>,
    blend: u32,
    sources: u32,
    len: u32,
    threads: u32,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> first: array<u32>;
@group(0) @binding(2) var<storage, read_write> second: array<u32>;
@group(0) @binding(3) var<storage, read_write> third: array<u32>;
@group(0) @binding(4) var<storage, read_write> fourth: array<u32>;
@group(0) @binding(5) var<storage, read_write> blended: array<u32>;

fn decoded(codec: u32, word: u32, index: u32) -> u32 {
    return decode_as(codec, select((word >> (index % 2u * 16u)) & 0xffffu, word, codec == WORD));
}

fn sources_at(p: Params, index: u32) -> vec4<u32> {
    let words = vec4(index) >> min(p.codecs, vec4(1u));
    var bits = vec4(decoded(p.codecs.x, first[words.x], index), 0u, 0u, 0u);
    if (p.sources > 1u) { bits.y = decoded(p.codecs.y, second[words.y], index); }
    if (p.sources > 2u) { bits.z = decoded(p.codecs.z, third[words.z], index); }
    if (p.sources > 3u) { bits.w = decoded(p.codecs.w, fourth[words.w], index); }
    return bits;
}

fn sign_from(bits: u32) -> f32 {
    return select(-1.0, 1.0, (bits & 16u) == 0u);
}

fn element(p: Params, index: u32) -> f32 {
    let bits = sources_at(p, select(index, index / 4u, p.blend > MASKED));
    let x = bitcast<vec4<f32>>(bits);
    let c = p.numbers;
    let drawn = hash(p.words.x, index);
    switch (p.blend) {
        case LARGEST: {
            let sizes = select(vec4(p.further.y), c * abs(x), are_finite(bits));
            return max(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)), p.further.x);
        }
        case INVERSE: {
            let size = select(c.y, max(c.x / max(abs(x.x), c.x / c.z), c.y), is_finite(bits.x));
            return binade(bitcast<u32>(size)) * select(sign_from(drawn), 1.0, p.words.x == 0u);
        }
        case SCALED: { return c.x * x.x; }
        case MOVED: { return max(min(x.x + x.y, max(c.y, x.x)), min(c.x, x.x)); }
        case NUDGED: {
            let least = select(max(min(c.y, abs(x.x) / 8.0), c.x * max(binade(bits.x) * c.z, c.w)), c.y, x.x == 0.0);
            return x.x + least * (1.0 + f32(drawn >> 16u) / 65536.0) * sign_from(drawn ^ p.words.y);
        }
        case MASKED: { return select(x.x, 0.0, sign_from(hash(p.words.x, index / p.words.y)) == c.x); }
        default: { return x[index % 4u]; }
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let p = params;
    let thread = thread_number(id, grid);
    if (thread >= p.threads) { return; }
    for (var word = thread; word * PER_WORD < p.len; word += p.threads) {
        var bits = encode(element(p, word * PER_WORD));
        if (PER_WORD == 2u && 2u * word + 1u < p.len) { bits |= encode(element(p, 2u * word + 1u)) << 16u; }
        blended[word] = bits;
    }
}
