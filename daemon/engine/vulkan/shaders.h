/* The SPIR-V that the build compiles from shaders/. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct shader {
    const uint32_t *words;
    size_t bytes;
};

/* NAME_shader for each shaders/NAME.comp. */
#include "shader_list.h"
