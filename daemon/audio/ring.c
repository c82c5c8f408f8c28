#include "audio/ring.h"

#include "base/error.h"
#include "base/macros.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define UNDER_TSAN
#endif
#endif

/* The copy of an overtaken reader races with the writer by design, and is thrown away.
 * ThreadSanitizer is told to overlook that one copy; it still checks every other access. */
#if defined(__SANITIZE_THREAD__) || defined(UNDER_TSAN)
void AnnotateIgnoreReadsBegin(const char *file, int line);
void AnnotateIgnoreReadsEnd(const char *file, int line);
#define BEGIN_TENTATIVE_READS() AnnotateIgnoreReadsBegin(__FILE__, __LINE__)
#define END_TENTATIVE_READS() AnnotateIgnoreReadsEnd(__FILE__, __LINE__)
#else
#define BEGIN_TENTATIVE_READS() ((void)0)
#define END_TENTATIVE_READS() ((void)0)
#endif

/* Huge pages make a long history quicker to fill and to read. A ring begins with small ones, so
 * that a source with little to say takes little. */
#define HUGE_PAGES_FROM_BYTES (32 * MIB)
#define SMALL_PAGES_BYTES (4 * MIB)

struct ring {
    uint8_t *bytes;
    uint64_t slots;
    size_t sample_bytes;
    _Atomic uint64_t end;     /* samples before this are complete */
    _Atomic uint64_t claimed; /* samples from this on have not been touched; never goes back */
};

struct ring *ring_create(uint64_t slots, size_t sample_bytes, spectrad_error *error)
{
    struct ring *ring = calloc(1, sizeof *ring);
    if (!ring) {
        fail_memory(error);
        return NULL;
    }
    ring->slots = slots;
    ring->sample_bytes = sample_bytes;
    ring->bytes = mmap(NULL, slots * sample_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (ring->bytes == MAP_FAILED) {
        fail_errno(error, SPECTRAD_ERROR_HOST_MEMORY, "cannot reserve %.0f MiB for samples",
                   (double)(slots * sample_bytes) / MIB);
        free(ring);
        return NULL;
    }
    size_t bytes = slots * sample_bytes;
    if (bytes >= HUGE_PAGES_FROM_BYTES) /* a refusal costs only speed */
        madvise(ring->bytes + SMALL_PAGES_BYTES, bytes - SMALL_PAGES_BYTES, MADV_HUGEPAGE);
    return ring;
}

void ring_destroy(struct ring **ring)
{
    if (*ring)
        munmap((*ring)->bytes, (*ring)->slots * (*ring)->sample_bytes);
    free(*ring);
    *ring = NULL;
}

void ring_take_memory_ahead(struct ring *ring, uint64_t count)
{
    uint64_t end = ring->end;
    if (end >= ring->slots)
        return;
    size_t from = end * ring->sample_bytes;
    from -= from % (size_t)sysconf(_SC_PAGESIZE);
    size_t to = MIN(end + count, ring->slots) * ring->sample_bytes;
    madvise(ring->bytes + from, to - from, MADV_POPULATE_WRITE); /* from Linux 5.14 */
}

static uint64_t oldest_given(const struct ring *ring, uint64_t claimed)
{
    return claimed > ring->slots ? claimed - ring->slots : 0;
}

uint64_t ring_oldest(const struct ring *ring)
{
    return oldest_given(ring, ring->claimed);
}

uint64_t ring_end(const struct ring *ring)
{
    return ring->end;
}

static struct ring_span span_at(const struct ring *ring, uint64_t first, uint64_t count)
{
    uint64_t slot = first % ring->slots;
    return (struct ring_span){ring->bytes + slot * ring->sample_bytes,
                              MIN(count, ring->slots - slot)};
}

bool ring_read(struct ring *ring, uint64_t first, uint64_t count, void *destination)
{
    uint64_t end = ring->end;
    if (first > end || count > end - first || first < ring_oldest(ring))
        return false;

    struct ring_span head = span_at(ring, first, count);
    size_t head_bytes = head.count * ring->sample_bytes;
    BEGIN_TENTATIVE_READS();
    memcpy(destination, head.bytes, head_bytes);
    memcpy((uint8_t *)destination + head_bytes, ring->bytes,
           (count - head.count) * ring->sample_bytes);
    END_TENTATIVE_READS();

    /* A plain load could move ahead of the copy. Adding 0 cannot, and pairs with `claim_until`. */
    return first >= oldest_given(ring, atomic_fetch_add(&ring->claimed, 0));
}

/* An exchange, because the writes that follow could move ahead of a plain store. */
static void claim_until(struct ring *ring, uint64_t end)
{
    if (end > ring->claimed)
        atomic_exchange(&ring->claimed, end);
}

struct ring_span ring_claim(struct ring *ring, uint64_t count)
{
    uint64_t end = ring->end;
    struct ring_span span = span_at(ring, end, count);
    claim_until(ring, end + span.count);
    return span;
}

void ring_publish(struct ring *ring, uint64_t count)
{
    ring->end += count;
}

void ring_publish_silence(struct ring *ring, uint64_t count)
{
    uint64_t end = ring->end + count;
    uint64_t kept = MIN(count, ring->slots);
    claim_until(ring, end);
    struct ring_span head = span_at(ring, end - kept, kept);
    memset(head.bytes, 0, head.count * ring->sample_bytes);
    memset(ring->bytes, 0, (kept - head.count) * ring->sample_bytes);
    ring->end = end;
}
