#include "engine/cpu/memory.h"

#include "base/error.h"
#include "engine/backend.h"
#include "engine/budget.h"

#include <stdlib.h>

bool region_create(spectrad_context *context, struct region *region, size_t bytes,
                   spectrad_error *error)
{
    *region = (struct region){0};
    if (!budget_charge(context->params.budget, bytes, error))
        return false;
    void *data;
    if (bytes > context->device.memory_bytes || posix_memalign(&data, CACHE_LINE_BYTES, bytes)) {
        budget_refund(context->params.budget, bytes);
        return fail_memory(error);
    }
    *region = (struct region){data, bytes};
    return true;
}

void region_destroy(spectrad_context *context, struct region *region)
{
    free(region->data);
    budget_refund(context->params.budget, region->bytes);
    *region = (struct region){0};
}
