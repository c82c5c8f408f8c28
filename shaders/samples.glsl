// Reads samples as they arrived, by byte address, without the optional 8- and 16-bit storage.
// The includer defines sample_word(index).

const uint FORMAT_F32 = 0, FORMAT_S16 = 1, FORMAT_S24 = 2, FORMAT_S32 = 3;
layout(constant_id = 0) const uint FORMAT = 0;

const uint SAMPLE_BYTES = FORMAT == FORMAT_S16 ? 2 : FORMAT == FORMAT_S24 ? 3 : 4;

// Tests the bits, because a compiler may assume that floats are finite.
bool is_finite(uint bits)
{
    return (bits & 0x7FFFFFFFu) < 0x7F800000u;
}

// An integer sample, in the highest bits.
uint load_integer(uint address)
{
    uint word = sample_word(address >> 2);
    uint shift = (address & 3u) * 8u;
    if (FORMAT == FORMAT_S16) {
        word = (word >> shift) << 16;
    } else if (FORMAT == FORMAT_S24) {
        word >>= shift;
        if (shift > 8u)
            word |= sample_word((address >> 2) + 1u) << (32u - shift);
        word <<= 8;
    }
    return word;
}

float load_sample(uint address)
{
    if (FORMAT != FORMAT_F32)
        return float(int(load_integer(address))) * (1.0 / 2147483648.0);
    uint word = sample_word(address >> 2);
    return uintBitsToFloat(is_finite(word) ? word : 0u);
}
