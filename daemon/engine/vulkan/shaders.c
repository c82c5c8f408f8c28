#include "engine/vulkan/shaders.h"

static const uint32_t encode_words[] = {
#include "encode.spv.inc"
};
const struct shader encode_shader = {encode_words, sizeof encode_words};

static const uint32_t fused_words[] = {
#include "fused.spv.inc"
};
const struct shader fused_shader = {fused_words, sizeof fused_words};

static const uint32_t merge_words[] = {
#include "merge.spv.inc"
};
const struct shader merge_shader = {merge_words, sizeof merge_words};

static const uint32_t mix_words[] = {
#include "mix.spv.inc"
};
const struct shader mix_shader = {mix_words, sizeof mix_words};

static const uint32_t spectrum_words[] = {
#include "spectrum.spv.inc"
};
const struct shader spectrum_shader = {spectrum_words, sizeof spectrum_words};

static const uint32_t window_words[] = {
#include "window.spv.inc"
};
const struct shader window_shader = {window_words, sizeof window_words};
