/* Compiled plans, kept between runs by the caller's callbacks. An entry is found again only with
 * the same description, device, driver and library version, and only if it is undamaged. */
#pragma once

#include "spectrad.h"

/* NULL if there is none. Free it. */
void *plan_cache_load(const spectrad_context *context, const char *description, size_t *bytes);
void plan_cache_store(const spectrad_context *context, const char *description, const void *data,
                      size_t bytes);

/* For naming code or options in a description. */
uint64_t plan_cache_digest(const void *data, size_t bytes);
