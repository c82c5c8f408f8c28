/* The SPIR-V that the build compiles from shaders/. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct shader {
    const uint32_t *words;
    size_t bytes;
};

extern const struct shader encode_shader, fused_shader, merge_shader, mix_shader, spectrum_shader,
    window_shader;
