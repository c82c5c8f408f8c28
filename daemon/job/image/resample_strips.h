/* Makes a large picture smaller in strips, each as soon as the decoder has given its lines. So the
 * picture is never whole in memory, and the resampling takes place while the decoder goes on. */
#pragma once

#include "job/image/image_job.h"

/* Whether the job is such a resampling. */
bool resample_strips_suit(const struct image_job *image);

/* Reads the picture, and returns the result as [plane][row][column], for g_free. If the file is to
 * blame for a failure, it sets the work's `cannot_restart`. */
float *resample_strips_run(struct image_job *image, spectrad_context *context,
                           spectrad_error *error);
