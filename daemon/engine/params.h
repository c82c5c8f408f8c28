#pragma once

#include "spectrad.h"

/* Copies a caller's parameter struct, which may come from an older or a newer header. Members that
 * the caller lacks become zero; members that this release lacks must be zero. */
bool params_read(void *own, size_t own_size, const void *given, spectrad_error *error);

bool params_check_flags(uint32_t flags, uint32_t known, spectrad_error *error);

/* A member appended into padding would read whatever an old program left there. */
#define ASSERT_NO_TAIL_PADDING(type, last)                                                         \
    _Static_assert(offsetof(type, last) + sizeof(((type *)0)->last) == sizeof(type),               \
                   #type " must not end in padding")
