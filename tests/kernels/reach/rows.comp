#version 450
// A softmax over each row, or with BACKWARD its gradient. One workgroup takes a row.
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_control_flow_attributes : enable
#extension GL_KHR_shader_subgroup_arithmetic : enable

layout(push_constant) uniform Sizes { uint cols; uint magic; float scale; } p;
layout(constant_id = 0) const uint BLOCK = 4;
layout(constant_id = 1) const bool SCALED = false;
layout(local_size_x_id = 0, local_size_y = 1, local_size_z = 1) in;

layout(set = 1, binding = 3) readonly buffer In { STORED x[]; };
layout(set = 1, binding = 3) readonly buffer InAgain { STORED x_again[]; };
layout(binding = 7) buffer Out { STORED values[]; } y;
layout(binding = 9) readonly buffer Cotangent { STORED dy[]; };
layout(binding = 2) writeonly buffer Gradient { STORED dx[]; };

shared float partial[2 * BLOCK - gl_WorkGroupSize.x];

float total(float own) {
    uint lane = gl_LocalInvocationID.x;
    barrier();
    partial[lane] = own;
    barrier();
    [[unroll]] for (uint reach = BLOCK / 2; reach > 0; reach >>= 1) {
        if (lane < reach) partial[lane] += partial[lane + reach];
        barrier();
    }
    // The elected lane of each subgroup tells the others.
    return subgroupAdd(subgroupElect() ? partial[0] : 0.0);
}

// `magic` is 2^32 / 3, rounded up.
uint third(uint number) {
    uint high, low;
    umulExtended(number, p.magic, high, low);
    return high;
}

void main() {
    uint start = (third(3 * gl_WorkGroupID.x + 300000) - 100000) * p.cols, end = start + p.cols;
    uint first = start + gl_LocalInvocationID.x;
    float scale = SCALED ? p.scale : 1.0, sum = 0.0;
#ifdef CARRIED
    uint carry;
    end = uaddCarry(start, p.cols, carry);
#endif
#ifdef BACKWARD
    for (uint i = first; i < end; i += BLOCK) sum += float(dy[i]) * float(y.values[i]);
    sum = total(sum);
    for (uint i = first; i < end; i += BLOCK) dx[i] = STORED(SLOPE * float(y.values[i]) * (float(dy[i]) - sum));
#else
    for (uint i = first; i < end; i += BLOCK) sum += exp(scale * float(x[i]));
    sum = total(sum);
    for (uint i = first; i < end; i += BLOCK) y.values[i] = STORED(exp(scale * float(x_again[i])) / sum);
#endif
}
