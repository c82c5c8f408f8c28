/* Decodes an audio file piece by piece. One thread uses a reader at a time. */
#pragma once

#include "base/analysis_options.h"

struct audio_reader;

/* The code is SPECTRAD_ERROR_NOT_FOUND if there is no such file, SPECTRAD_ERROR_UNSUPPORTED if it
 * is of an unknown kind, and SPECTRAD_ERROR_INVALID if it is damaged. */
struct audio_reader *audio_reader_open(const char *path, spectrad_error *error);
void audio_reader_close(struct audio_reader **handle);

/* Samples come as s16 where that loses nothing, else as f32. */
struct signal_format audio_reader_format(const struct audio_reader *reader);

/* Decodes up to `count` samples of every channel. `*decoded` is 0 at the end. */
bool audio_reader_read(struct audio_reader *reader, void *samples, uint64_t count,
                       uint64_t *decoded, spectrad_error *error);

bool audio_reader_rewind(struct audio_reader *reader, spectrad_error *error);
