/* Memory that counts against the budget, aligned for any vector. */
#pragma once

#include "spectrad.h"

enum { CACHE_LINE_BYTES = 64 };

struct region {
    void *data;
    size_t bytes;
};

/* The contents are undefined. */
bool region_create(spectrad_context *context, struct region *region, size_t bytes,
                   spectrad_error *error);
void region_destroy(spectrad_context *context, struct region *region); /* ignores an empty one */
