#include "audio/ring.h"

#include "base/error.h"
#include "base/macros.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define UNDER_TSAN
#endif
#endif

/* When the writer overtakes a reader, the reader's copy races with it by design, and is thrown
 * away. ThreadSanitizer is told to overlook that one copy; it still checks every other access. */
#if defined(__SANITIZE_THREAD__) || defined(UNDER_TSAN)
void AnnotateIgnoreReadsBegin(const char *file, int line);
void AnnotateIgnoreReadsEnd(const char *file, int line);
#define BEGIN_TENTATIVE_READS() AnnotateIgnoreReadsBegin(__FILE__, __LINE__)
#define END_TENTATIVE_READS() AnnotateIgnoreReadsEnd(__FILE__, __LINE__)
#else
#define BEGIN_TENTATIVE_READS() ((void)0)
#define END_TENTATIVE_READS() ((void)0)
#endif

/* Huge pages make a long history quicker to fill and to read. The start of a ring has small pages,
 * so that a source with few samples takes little memory. */
#define HUGE_PAGES_FROM_BYTES (32 * MIB)
#define SMALL_PAGES_BYTES (4 * MIB)

/* A resize copies in passes, until so little is left that the writer can copy the rest without
 * delay. */
#define LEFT_FOR_WRITER_BYTES (16 * KIB)
#define MOST_COPY_PASSES 8

/* The memory of a ring at one size. A resize makes a new store and offers it to the writer. */
struct store {
    uint8_t *bytes;
    uint64_t slots;
    size_t sample_bytes;
    uint64_t copied;     /* while it is on offer: the sample up to which it has been filled */
    struct store *older; /* the next in the list of retired stores */
};

struct ring {
    _Atomic uint64_t end;    /* samples before this are complete */
    _Atomic uint64_t oldest; /* samples from this on have not been overwritten; never goes back */
    size_t sample_bytes;

    /* The writer makes the offered store the current one, and retires the one before. */
    struct store *_Atomic current, *_Atomic offered, *_Atomic retired;
    atomic_uint active_readers; /* other threads that may be inside a store */
};

static struct store *store_create(uint64_t slots, size_t sample_bytes, spectrad_error *error)
{
    struct store *store = malloc(sizeof *store);
    if (!store) {
        fail_memory(error);
        return NULL;
    }
    size_t bytes = slots * sample_bytes;
    *store = (struct store){
        .bytes = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
        .slots = slots,
        .sample_bytes = sample_bytes,
    };
    if (store->bytes == MAP_FAILED) {
        fail_errno(error, SPECTRAD_ERROR_HOST_MEMORY, "cannot reserve %.0f MiB for samples",
                   (double)bytes / MIB);
        free(store);
        return NULL;
    }
    if (bytes >= HUGE_PAGES_FROM_BYTES) /* a refusal costs only speed */
        madvise(store->bytes + SMALL_PAGES_BYTES, bytes - SMALL_PAGES_BYTES, MADV_HUGEPAGE);
    return store;
}

/* Also frees the older stores that it links to. */
static void store_destroy(struct store *store)
{
    for (struct store *older; store; store = older) {
        older = store->older;
        munmap(store->bytes, store->slots * store->sample_bytes);
        free(store);
    }
}

static struct ring_span span_at(const struct store *store, uint64_t first, uint64_t count)
{
    uint64_t slot = first % store->slots;
    return (struct ring_span){store->bytes + slot * store->sample_bytes,
                              MIN(count, store->slots - slot)};
}

typedef void *copy_function(void *destination, const void *source, size_t bytes);

/* An ordinary store first reads its line from memory; these do not. memcpy uses them too, but only
 * for a length that outgrows the whole last cache. */
static void *copy_past_cache(void *destination, const void *source, size_t bytes)
{
    uint8_t *to = destination;
    const uint8_t *from = source;
    size_t done = 0;
#if defined(__SSE2__)
    enum { LINE_BYTES = 64, AHEAD_BYTES = 4096 };
    done = MIN(bytes, -(uintptr_t)to % LINE_BYTES);
    memcpy(to, from, done);
    while (done + LINE_BYTES <= bytes) {
        __builtin_prefetch(from + MIN(done + AHEAD_BYTES, bytes), 0, 2);
#pragma GCC unroll 4
        for (size_t i = 0; i < LINE_BYTES; i += sizeof(__m128i), done += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(to + done),
                             _mm_loadu_si128((const __m128i *)(from + done)));
    }
    _mm_sfence();
#endif
    memcpy(to + done, from + done, bytes - done);
    return destination;
}

static void store_read(const struct store *store, uint64_t first, uint64_t count, void *destination,
                       copy_function *copy)
{
    struct ring_span head = span_at(store, first, count);
    size_t head_bytes = head.count * store->sample_bytes;
    BEGIN_TENTATIVE_READS();
    copy(destination, head.bytes, head_bytes);
    copy((uint8_t *)destination + head_bytes, store->bytes,
         (count - head.count) * store->sample_bytes);
    END_TENTATIVE_READS();
}

/* Goes on filling `store` up to sample `end`, with what both stores have room for. */
static void store_catch_up(struct store *store, const struct store *from, uint64_t end)
{
    uint64_t first = MAX(store->copied, end - MIN(end, MIN(store->slots, from->slots)));
    while (first < end) {
        struct ring_span span = span_at(store, first, end - first);
        store_read(from, first, span.count, span.bytes, memcpy);
        first += span.count;
    }
    store->copied = end;
}

struct ring *ring_create(uint64_t slots, size_t sample_bytes, spectrad_error *error)
{
    struct ring *ring = calloc(1, sizeof *ring);
    if (!ring) {
        fail_memory(error);
        return NULL;
    }
    ring->sample_bytes = sample_bytes;
    ring->current = store_create(slots, sample_bytes, error);
    if (!ring->current)
        ring_destroy(&ring);
    return ring;
}

void ring_destroy(struct ring **handle)
{
    struct ring *ring = *handle;
    if (!ring)
        return;
    store_destroy(ring->current);
    store_destroy(ring->offered);
    store_destroy(ring->retired);
    free(ring);
    *handle = NULL;
}

/* Keeps the returned store from being freed until end_read. It has every sample that was published
 * before this call and is not yet overwritten. */
static const struct store *begin_read(struct ring *ring)
{
    ring->active_readers++;
    return ring->current;
}

/* Returns `oldest` as it is after the copy. A plain load could be reordered before the copy; adding
 * 0 cannot, and pairs with the exchange in discard_for. */
static uint64_t end_read(struct ring *ring)
{
    ring->active_readers--;
    return atomic_fetch_add(&ring->oldest, 0);
}

void ring_prefault(struct ring *ring, uint64_t count)
{
    uint64_t end = ring->end;
    const struct store *store = begin_read(ring);
    if (end - MIN(end, ring->oldest) < store->slots) {
        struct ring_span span = span_at(store, end, count);
        size_t into_page = (uintptr_t)span.bytes % (size_t)sysconf(_SC_PAGESIZE);
        madvise(span.bytes - into_page, into_page + span.count * ring->sample_bytes,
                MADV_POPULATE_WRITE); /* from Linux 5.14 */
    }
    end_read(ring);
}

uint64_t ring_oldest(const struct ring *ring)
{
    return ring->oldest;
}

uint64_t ring_end(const struct ring *ring)
{
    return ring->end;
}

static bool read_with(copy_function *copy, struct ring *ring, uint64_t first, uint64_t count,
                      void *destination)
{
    uint64_t end = ring->end;
    if (first > end || count > end - first || first < ring->oldest)
        return false;
    const struct store *store = begin_read(ring);
    bool fits = count <= store->slots; /* it may have shrunk just now */
    if (fits)
        store_read(store, first, count, destination, copy);
    return first >= end_read(ring) && fits;
}

bool ring_read(struct ring *ring, uint64_t first, uint64_t count, void *destination)
{
    return read_with(memcpy, ring, first, count, destination);
}

bool ring_read_past_cache(struct ring *ring, uint64_t first, uint64_t count, void *destination)
{
    return read_with(copy_past_cache, ring, first, count, destination);
}

/* Samples that are overwritten during the copy come out wrong, but by then they lie before
 * `oldest`, so nobody reads them. */
bool ring_resize(struct ring *ring, uint64_t slots, spectrad_error *error)
{
    struct store *store = store_create(slots, ring->sample_bytes, error);
    if (!store)
        return false;
    store->copied = ring->oldest;
    for (int pass = 0; pass < MOST_COPY_PASSES; pass++) {
        uint64_t end = ring->end;
        store_catch_up(store, begin_read(ring), end);
        end_read(ring);
        if ((ring->end - end) * ring->sample_bytes <= LEFT_FOR_WRITER_BYTES)
            break;
    }
    store_destroy(atomic_exchange(&ring->offered, store));
    return true;
}

void ring_free_retired(struct ring *ring)
{
    /* A read that begins after this check gets a newer store. */
    struct store *retired = ring->retired;
    if (retired && ring->active_readers == 0 &&
        atomic_compare_exchange_strong(&ring->retired, &retired, NULL))
        store_destroy(retired);
}

/* Moves `oldest` on, so that the samples up to `end` can be written. It is an exchange, because the
 * writes that follow could be reordered before a plain store. */
static void discard_for(struct ring *ring, const struct store *store, uint64_t end)
{
    if (end > ring->oldest + store->slots)
        atomic_exchange(&ring->oldest, end - store->slots);
}

/* Moves to the store on offer, if there is one. Only for a writer about to fill the next slot. */
static const struct store *store_to_write(struct ring *ring)
{
    struct store *old = ring->current;
    struct store *store = ring->offered ? atomic_exchange(&ring->offered, NULL) : NULL;
    if (!store)
        return old;
    uint64_t end = ring->end;
    store_catch_up(store, old, end);
    store_read(old, end, 1, span_at(store, end, 1).bytes, memcpy); /* it may be written in part */
    discard_for(ring, store, end + 1);
    ring->current = store;

    old->older = ring->retired;
    while (!atomic_compare_exchange_weak(&ring->retired, &old->older, old))
        continue;
    return store;
}

struct ring_span ring_claim(struct ring *ring, uint64_t count)
{
    if (count == 0)
        return (struct ring_span){0};
    const struct store *store = store_to_write(ring);
    uint64_t end = ring->end;
    struct ring_span span = span_at(store, end, count);
    discard_for(ring, store, end + span.count);
    return span;
}

void ring_publish(struct ring *ring, uint64_t count)
{
    ring->end += count;
}

void ring_publish_silence(struct ring *ring, uint64_t count)
{
    const struct store *store = store_to_write(ring);
    uint64_t end = ring->end + count;
    uint64_t kept = MIN(count, store->slots);
    discard_for(ring, store, end);
    struct ring_span head = span_at(store, end - kept, kept);
    memset(head.bytes, 0, head.count * ring->sample_bytes);
    memset(store->bytes, 0, (kept - head.count) * ring->sample_bytes);
    ring->end = end;
}
