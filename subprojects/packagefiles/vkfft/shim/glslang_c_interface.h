/* VkFFT includes this header without the folder in which glslang installs it. */
#pragma once

#include <glslang/Include/glslang_c_interface.h>
