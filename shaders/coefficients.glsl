// A plane of coefficients, real or complex, in binding 0.

layout(binding = 0) readonly restrict buffer Coefficients
{
    float coefficients[];
};

vec2 coefficient(uint first, uint index, bool is_complex)
{
    if (is_complex)
        return vec2(coefficients[first + 2 * index], coefficients[first + 2 * index + 1]);
    return vec2(coefficients[first + index], 0.0);
}

// log(1 + |x|), without overflow in the square and without cancellation near 0. NaN gives 0.
float log_magnitude(vec2 x)
{
    uvec2 bits = floatBitsToUint(abs(x));
    uint larger_bits = max(bits.x, bits.y);
    if (larger_bits < 0x00800000u || larger_bits > 0x7F800000u)
        return 0.0;
    vec2 parts = uintBitsToFloat(min(bits, floatBitsToUint(1e37)));
    float larger = max(parts.x, parts.y);
    float m = larger * length(parts / larger);
    return m < 0.05 ? m * (1.0 - m * (0.5 - m * (1.0 / 3.0 - m * 0.25))) : log(1.0 + m);
}
