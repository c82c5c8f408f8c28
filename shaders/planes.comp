// Turns interleaved channels into a plane for each selected one. Samples of 16 bits stay so, two in
// a word, and all others become floats. A workgroup turns one tile over in shared memory, so that
// both its reads and its writes are of neighbours.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "bound_samples.glsl"
#include "grid.glsl"
#include "interleaved.glsl"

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
    uint channel_bits, channel_tiles; // a tile has 2^channel_bits channels, at most 64
};

const uint TILE_BITS = 11, TILE_WORDS = 1u << TILE_BITS, WORDS_EACH = TILE_WORDS / GROUP_SIZE;

shared uint tile[TILE_WORDS + 64];

// Each channel is followed by a few unused words, which avoids bank conflicts.
uint slot(uint channel, uint word)
{
    return channel * ((TILE_WORDS >> channel_bits) + max(32u >> channel_bits, 1u)) + word;
}

uint load_word(uint word, uint channel_byte)
{
    if (FORMAT != FORMAT_S16)
        return floatBitsToUint(load_sample(interleaved_address(from, word) + channel_byte));
    return load_integer(interleaved_address(from, 2 * word) + channel_byte) >> 16 |
           load_integer(interleaved_address(from, 2 * word + 1) + channel_byte);
}

void main()
{
    uint group = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    uint lane = gl_LocalInvocationID.x, word_bits = TILE_BITS - channel_bits;
    uint first_channel = group % channel_tiles << channel_bits;
    uint first_word = group / channel_tiles << word_bits;

    uint channel = lane & ((1u << channel_bits) - 1u);
    uint channel_byte = sources[min(first_channel + channel, channels - 1)] * SAMPLE_BYTES;
    uint own_word = lane >> channel_bits, step = GROUP_SIZE >> channel_bits;
    uint loaded[WORDS_EACH]; // all are asked for before the first is awaited
    [[unroll]] for (uint i = 0; i < WORDS_EACH; i++) loaded[i] =
        load_word(first_word + own_word + i * step, channel_byte);
    [[unroll]] for (uint i = 0; i < WORDS_EACH; i++) tile[slot(channel, own_word) + i * step] =
        loaded[i];
    barrier();
    [[unroll]] for (uint i = 0; i < WORDS_EACH; i++)
    {
        uint word = (lane + i * GROUP_SIZE) & ((1u << word_bits) - 1u);
        channel = (lane + i * GROUP_SIZE) >> word_bits;
        if (first_channel + channel < channels && first_word + word < plane_words)
            planes[(first_channel + channel) * plane_words + first_word + word] =
                tile[slot(channel, word)];
    }
}
