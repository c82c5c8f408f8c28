/* One run of an image job, and what is worked out for it before any pixel is decoded: the sizes
 * of its input and of its operand (the kernel of convolve, or the mask of filter), and the size
 * and encoding of its result. So a request that is too large is refused before it takes memory. */
#pragma once

#include "codec/picture/picture_reader.h"
#include "codec/picture/picture_writer.h"
#include "job/engines.h"
#include "job/image/image_options.h"

/* One axis of the operand as the engine gets it. The taps of a kernel that reaches far beyond the
 * picture meet only zeros, or the same pixels over and over. Such a kernel is folded into a short
 * one with the same effect: taps that meet the same pixel are added, and the others dropped. */
struct operand_axis {
    size_t length;
    size_t lead;   /* taps of the given kernel before the first of this one */
    size_t period; /* after which a tap meets the same pixel; 0 where it meets a zero */
};

struct image_job {
    struct engine_work work;
    const struct job *job;
    const struct job_run *run;
    const struct image_options *options;
    enum image_operation operation;

    struct picture_header input;   /* as it is after `gray` */
    struct picture_header operand; /* the kernel or mask; its width is 0 if there is none */
    struct operand_axis across, down;
    struct picture_encoding output;
    struct colour_profile profile, output_profile; /* empty unless the result keeps its colours */
    unsigned planes;   /* channels that are transformed; an alpha after them is copied or dropped */
    bool is_shifted;   /* the spectrum has zero frequency in its middle */
    bool shows_values; /* the output is a picture of coefficients */
};

/* Reads the headers, checks them against the options and the limits, and fills in the rest of the
 * job but its profiles. `job`, `run`, `options` and `operation` must be set. */
bool image_prepare(struct image_job *image, struct job_result *result, spectrad_error *error);

/* Decodes a part. It always starts at the part's beginning, so a failed attempt can be repeated. */
bool image_read_part(const struct image_job *image, enum job_part part,
                     const struct picture_target *target, spectrad_error *error);

/* How the job wants its picture read. */
struct picture_target image_picture_target(const struct image_job *image, float *planes);

/* For the whole of a resampling. */
spectrad_resample_params image_resample_params(const struct image_job *image);

/* Fills values[down.length][across.length] with the operand, scaled and folded. */
bool image_operand_fill(const struct image_job *image, float *values, spectrad_error *error);

/* The value of white at a bit depth. An array's values count as 8 bits. */
static inline float white_of(unsigned depth)
{
    return depth == 16 ? 65535 : 255;
}
