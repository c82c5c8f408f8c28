/* What the decoders pass over in silence: where a file's sound lies, and whether all is there. */
#pragma once

#include "codec/byte_view.h"
#include "codec/file_kind.h"

struct audio_layout {
    struct byte_view content; /* the file without leading ID3 tags, or the MP3 within a WAV */
    bool is_mpeg, is_ogg;
    uint64_t missing_bytes;

    /* A program that writes WAV to a pipe cannot go back to fill in the length. This is then where
     * the samples begin in `content`, just after that field; else 0. */
    uint64_t unsized_from;
    bool is_big_endian;
};

struct audio_layout audio_layout_find(const struct byte_view *file);

/* Fails if sound is missing. It reads the header of every Ogg page. */
bool audio_layout_check(const struct audio_layout *layout, const char *name,
                        const struct progress *progress, spectrad_error *error);
