// Small transforms in registers. The includer defines ELEMENTS. Every loop unrolls and every index
// is then a constant; otherwise `v` would live in memory.

vec2 v[ELEMENTS];

// cos(2 pi k / 32)
const float COSINES[9] =
    float[](1.0, 0.98078528040323044, 0.92387953251128674, 0.83146961230254524, 0.70710678118654752,
            0.55557023301960222, 0.38268343236508977, 0.19509032201612827, 0.0);

// Where input `index` of a transform of 2^bits points goes, so that the output is in order.
uint reversed(uint index, uint bits)
{
    return bitfieldReverse(index) >> (32 - bits);
}

// a + w b and a - w b, with w = exp(-2 pi i turn / 32) and turn below 16. Taking the cosine out of
// the product leaves six fused multiply-adds.
void butterfly(inout vec2 a, inout vec2 b, uint turn)
{
    vec2 product = turn < 8 ? b : vec2(b.y, -b.x);
    uint angle = turn % 8;
    if (angle != 0)
        product += COSINES[8 - angle] / COSINES[angle] * vec2(product.y, -product.x);
    b = a - COSINES[angle] * product;
    a = a + COSINES[angle] * product;
}

// Transforms each run of 2^bits registers in place.
void transform_registers(uint bits)
{
    [[unroll]] for (uint level = 0; level < 5; level++)
    {
        [[unroll]] for (uint i = 0; i < ELEMENTS / 2; i++)
        {
            uint span = 1u << level, k = i % span, first = 2 * (i - k) + k;
            if (level < bits)
                butterfly(v[first], v[(first + span) % ELEMENTS], k * (16 / span));
        }
    }
}
