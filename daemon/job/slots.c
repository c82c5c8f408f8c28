#include "job/slots.h"

#include "base/macros.h"

/* Rounds up to one of a few sizes, so that jobs of slowly rising length seldom allocate. */
static size_t buffer_size(size_t bytes)
{
    size_t size = 64 * KIB;
    while (size < bytes && size < 16 * MIB)
        size *= 2;
    return MAX(size, round_up(bytes, sizeof(float)));
}

static bool reserve(spectrad_buffer **buffer, spectrad_context *context, size_t bytes,
                    spectrad_error *error)
{
    if (*buffer && spectrad_buffer_bytes(*buffer) >= bytes)
        return true;
    spectrad_buffer_destroy(buffer);
    spectrad_buffer_params params = {.size = sizeof params, .bytes = buffer_size(bytes)};
    *buffer = spectrad_buffer_create(context, &params, error);
    return *buffer != NULL;
}

struct slot *slots_take(struct slots *slots, spectrad_context *context, uint64_t turn,
                        size_t input_bytes, size_t output_bytes, spectrad_error *error)
{
    if (slots->context != context)
        slots_clear(slots);
    slots->context = context;
    struct slot *slot = &slots->each[turn % SLOT_COUNT];
    if (!slot->batch)
        slot->batch = spectrad_batch_create(context, error);
    bool is_ready = slot->batch && reserve(&slot->input, context, input_bytes, error) &&
                    reserve(&slot->output, context, output_bytes, error);
    return is_ready ? slot : NULL;
}

void slots_clear(struct slots *slots)
{
    for (size_t i = 0; i < SLOT_COUNT; i++) {
        spectrad_batch_destroy(&slots->each[i].batch);
        spectrad_buffer_destroy(&slots->each[i].input);
        spectrad_buffer_destroy(&slots->each[i].output);
    }
    slots->context = NULL;
}
