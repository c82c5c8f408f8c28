/* Files in memory, and seeded damage to them. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct bytes {
    char *data;
    size_t length;
};

/* Once the file is closed, `bytes` holds what was written, and the caller frees its data. */
static inline FILE *open_for_writing(struct bytes *bytes)
{
    return open_memstream(&bytes->data, &bytes->length);
}

static inline FILE *open_for_reading(struct bytes bytes)
{
    return fmemopen(bytes.data, bytes.length, "rb");
}

static inline size_t random_below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}

/* A copy with a few of the first `reach` bytes changed, half of them to others of those bytes. */
static inline struct bytes mutate(struct bytes original, size_t reach, unsigned *seed)
{
    struct bytes copy = {malloc(original.length), original.length};
    memcpy(copy.data, original.data, original.length);
    for (size_t changes = 1 + random_below(seed, 3); changes > 0; changes--) {
        char similar = original.data[random_below(seed, reach)];
        char any = (char)random_below(seed, 256);
        size_t place = random_below(seed, reach);
        copy.data[place] = (char)(random_below(seed, 2) ? similar : any);
    }
    return copy;
}
