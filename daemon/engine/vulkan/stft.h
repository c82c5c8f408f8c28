/* An analysis on Vulkan. Its frames pass through up to six stages, each a shader or a few: planes,
 * transform, average, bands, merge and encode. A stage that is not needed is skipped. */
#pragma once

#include "engine/vulkan/command_recorder.h"

/* Holds the values between stages, which write to the two sides in turn. A batch has one for all
 * its analyses. */
struct stft_scratch {
    struct block sides[2];
    struct block spectra; /* before they are reassigned */
};

spectrad_stft *vulkan_stft_create(const spectrad_stft *common, spectrad_error *error);
void vulkan_stft_destroy(spectrad_stft *stft);
bool vulkan_stft_prepare(spectrad_stft *stft, uint32_t frames, spectrad_error *error);
bool vulkan_stft_is_prepared(const spectrad_stft *stft, uint32_t frames);

bool stft_reserve(const struct stft_task *task, struct stft_scratch *scratch,
                  spectrad_error *error);
void stft_scratch_destroy(struct gpu *gpu, struct stft_scratch *scratch);

void stft_record(const struct stft_task *task, const struct stft_scratch *scratch,
                 struct command_recorder *recorder);
