// Packs dB values into bytes, one word for each invocation.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "grid.glsl"

layout(binding = 0) readonly buffer Decibels
{
    float decibels[];
};
layout(binding = 1) buffer Bytes
{
    uint words[];
};

layout(push_constant) uniform Arguments
{
    uint first_byte, count;
    float floor_db, steps_per_db;
};

void main()
{
    uint word_index = first_byte / 4 + flat_index();
    if (word_index * 4 >= first_byte + count)
        return;

    // The dispatch before may have ended inside this word.
    uint word = word_index * 4 < first_byte ? words[word_index] : 0u;
    for (uint part = 0; part < 4; part++) {
        uint index = word_index * 4 + part - first_byte; // wraps around before the first
        if (index < count) {
            float level = clamp((decibels[index] - floor_db) * steps_per_db + 0.5, 0.0, 255.0);
            word |= uint(level) << (8 * part);
        }
    }
    words[word_index] = word;
}
