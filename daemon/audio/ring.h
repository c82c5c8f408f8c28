/* A ring buffer with the newest samples of a signal. The writer never waits: a reader copies first,
 * and then learns whether the writer overwrote those samples meanwhile. */
#pragma once

#include "spectrad.h"

/* Thread-safety: one writer and any number of readers, without a lock. The calls that neither
 * allocate nor free memory are safe in PortAudio's real-time callback. */
struct ring;

/* A sample covers all channels. Memory is taken from the system as the ring fills. */
struct ring *ring_create(uint64_t slots, size_t sample_bytes, spectrad_error *error);
void ring_destroy(struct ring **ring);

/* Maps the pages for the next `count` samples now, on any thread. The system may need milliseconds
 * to find a huge page, which a real-time callback cannot spare. */
void ring_prefault(struct ring *ring, uint64_t count);

uint64_t ring_oldest(const struct ring *ring); /* the first sample that can be read */
uint64_t ring_end(const struct ring *ring);    /* the number of the next one */

/* False if a sample is not there yet, or was overwritten before or during the copy. */
bool ring_read(struct ring *ring, uint64_t first, uint64_t count, void *destination);

/* The same, for a part of a copy that no cache would hold anyway. */
bool ring_read_past_cache(struct ring *ring, uint64_t first, uint64_t count, void *destination);

/* Copies the samples into memory of a new size, which the writer takes over with its next claim.
 * Neither it nor the readers wait. One thread at a time may call this. */
bool ring_resize(struct ring *ring, uint64_t slots, spectrad_error *error);

/* Frees the memory from before a resize, unless it is being read. One thread at a time. */
void ring_free_retired(struct ring *ring);

/* The rest is for the writer. */

struct ring_span {
    uint8_t *bytes;
    uint64_t count;
};

/* Room for the next `count` samples, or for those that fit before the memory wraps. What lay there
 * is gone from now on. Part of a sample, written but not published, stays for the next claim. */
struct ring_span ring_claim(struct ring *ring, uint64_t count);
void ring_publish(struct ring *ring, uint64_t count);

/* Publishes zeros. However many they are, it writes the ring at most once. */
void ring_publish_silence(struct ring *ring, uint64_t count);
