// Turns interleaved channels into a plane for each selected one. Samples of 16 bits stay so, two in
// a word, and all others become floats. A workgroup turns one tile over in shared memory, so that
// both its reads and its writes are of neighbours.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "bound_samples.glsl"
#include "grid.glsl"
#include "interleaved.glsl"

layout(constant_id = 2) const uint CHANNEL_BITS = 0; // of a tile, which has at most 64

layout(binding = 1) writeonly restrict buffer Planes
{
    uint planes[];
};
layout(binding = 2) readonly restrict buffer Sources
{
    uint sources[];
};

layout(push_constant) uniform Arguments
{
    Interleaved from;
    uint channels, plane_words;
    uint channel_tiles;
};

const uint TILE_WORDS = 2048, WORDS_EACH = TILE_WORDS / GROUP_SIZE;
const uint CHANNELS = 1u << CHANNEL_BITS, WORDS = TILE_WORDS / CHANNELS;
const uint STEP = GROUP_SIZE / CHANNELS; // between the words that an invocation loads
const uint PITCH = WORDS + (32 + CHANNELS - 1) / CHANNELS; // the unused words avoid bank conflicts

shared uint tile[TILE_WORDS + 64];

// The sample of 16 bits that lies 2 * steps * STEP samples after `first`, in the lowest bits. It is
// in the same half of its word as that one, which saves most of the arithmetic on addresses.
uint load_short(uint first, uint channel_byte, uint steps)
{
    if (SKIPS)
        return load_integer(interleaved_address(from, first + 2 * steps * STEP) + channel_byte) >>
               16;
    uint address = from.first_byte + first * from.stride + channel_byte;
    uint last = interleaved_address(from, from.count) + channel_byte;
    return sample_word(min(address / 4 + steps * STEP * (from.stride / 2), last / 4)) >>
           address % 4 * 8;
}

uint load_word(uint first, uint channel_byte, uint steps)
{
    if (FORMAT == FORMAT_S16)
        return bitfieldInsert(load_short(2 * first, channel_byte, steps),
                              load_short(2 * first + 1, channel_byte, steps), 16, 16);
    uint address = interleaved_address(from, first + steps * STEP) + channel_byte;
    return floatBitsToUint(load_sample(address));
}

void main()
{
    uint group = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    uint first_channel = group % channel_tiles * CHANNELS;
    uint first_word = group / channel_tiles * WORDS;
    uint lane = gl_LocalInvocationID.x % GROUP_SIZE;

    uint channel_byte = sources[min(first_channel + lane % CHANNELS, channels - 1)] * SAMPLE_BYTES;
    uint loaded[WORDS_EACH]; // all are asked for before the first is awaited
    [[unroll]] for (uint i = 0; i < WORDS_EACH; i++) loaded[i] =
        load_word(first_word + lane / CHANNELS, channel_byte, i);
    [[unroll]] for (uint i = 0; i < WORDS_EACH; i++)
        tile[lane % CHANNELS * PITCH + lane / CHANNELS + i * STEP] = loaded[i];
    barrier();

    uint own_channel = first_channel + lane / WORDS, own_word = first_word + lane % WORDS;
    uint place = own_channel * plane_words + own_word;
    [[unroll]] for (uint i = 0; i < WORDS_EACH; i++)
    {
        uint channel = i * GROUP_SIZE / WORDS, word = i * GROUP_SIZE % WORDS;
        if (own_channel + channel < channels && own_word + word < plane_words)
            planes[place + channel * plane_words + word] =
                tile[(lane / WORDS + channel) * PITCH + lane % WORDS + word];
    }
}
