/* Gives freed memory back to the system. glibc keeps it for the next use, so the process would stay
 * as large as a burst of jobs or clients ever made it. */
#pragma once

#include <stddef.h>

/* Call it when a burst is over, on each thread that allocated much. It may take milliseconds. */
void heap_trim(void);

/* The quick part of it, which no other thread can do for this one. */
void heap_trim_own(void);

/* Gives back the whole pages in a part of a block, which stays usable but loses its contents. */
void heap_discard(void *start, size_t bytes);

/* Frees a block from malloc, and gives its own pages back at once. */
void heap_return(void *block);
