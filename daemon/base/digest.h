/* The FNV-1a hash. It detects accidental changes, and is no defence against an attacker. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define DIGEST_START UINT64_C(0xCBF29CE484222325)

static inline uint64_t digest_more(uint64_t digest, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        digest = (digest ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001B3);
    return digest;
}

/* The same a word at a time, for a list of numbers. */
static inline uint64_t digest_of_words(const uint64_t *words, size_t count)
{
    uint64_t digest = DIGEST_START;
    for (size_t i = 0; i < count; i++)
        digest = (digest ^ words[i]) * UINT64_C(0x100000001B3);
    return digest;
}
