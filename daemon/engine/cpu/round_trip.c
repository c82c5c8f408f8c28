#include "engine/cpu/round_trip.h"

#include "engine/cpu/line_fft.h"

#include <string.h>

struct outward {
    const struct cpu_trip *trip;
    row_filler *fill;
    const void *user;
    float *transformed;
};

struct homeward {
    const struct cpu_trip *trip;
    const struct cpu_plan *plan;
    column_changer *change;
    const void *user;
    const float *transformed; /* from the first row wanted */
    size_t left;
    float *output;
};

bool cpu_trip_init(struct cpu_trip *trip, struct cpu_plan *plan, uint32_t width, uint32_t height,
                   size_t spare_lines, spectrad_error *error)
{
    spectrad_context *context = plan->common.context;
    *trip = (struct cpu_trip){.width = width, .height = height};
    if (!(trip->row_forward = line_fft_take(context, FOURIER_REAL_FORWARD, width, false, error)) ||
        !(trip->row_inverse = line_fft_take(context, FOURIER_REAL_INVERSE, width, false, error)) ||
        !(trip->column_forward = line_fft_take(context, FOURIER_FORWARD, height, false, error)) ||
        !(trip->column_inverse = line_fft_take(context, FOURIER_INVERSE, height, false, error)))
        return false;
    trip->columns = (struct columns){
        .rows = height,
        .count = width / 2 + 1,
        .element_bytes = 2 * sizeof(float),
        .pitch = line_fft_pitch(trip->column_forward),
        .spare_lines = 1 + spare_lines,
    };
    plan->shared_bytes = height * cpu_trip_row_floats(trip) * sizeof(float);
    plan->worker_bytes = 2 * line_fft_pitch(trip->row_forward);
    columns_reserve(&trip->columns, plan);
    return true;
}

void cpu_trip_clear(struct cpu_trip *trip)
{
    line_fft_return(&trip->row_forward);
    line_fft_return(&trip->row_inverse);
    line_fft_return(&trip->column_forward);
    line_fft_return(&trip->column_inverse);
}

static void transform_rows(const void *user, size_t first, size_t end, void *scratch)
{
    const struct outward *way = user;
    size_t floats = cpu_trip_row_floats(way->trip);
    void *bins = (char *)scratch + line_fft_pitch(way->trip->row_forward);
    for (size_t row = first; row < end; row++) {
        way->fill(way->user, row, scratch);
        line_fft_run(way->trip->row_forward, scratch, bins);
        memcpy(way->transformed + row * floats, bins, floats * sizeof(float));
    }
}

void cpu_trip_start(const struct cpu_trip *trip, const struct cpu_run *run, size_t rows,
                    row_filler *fill, const void *user, float *transformed)
{
    run_ranges(run, rows, trip->width * sizeof(float), transform_rows,
               &(struct outward){trip, fill, user, transformed});
}

static void visit_column(const void *user, size_t column, void *values, void *result, void *spare)
{
    const struct homeward *way = user;
    line_fft_run(way->trip->column_forward, values, spare);
    way->change(way->user, column, spare, (char *)spare + way->trip->columns.pitch);
    line_fft_run(way->trip->column_inverse, spare, result);
}

static void restore_rows(const void *user, size_t first, size_t end, void *scratch)
{
    const struct homeward *way = user;
    const struct cpu_trip *trip = way->trip;
    size_t floats = cpu_trip_row_floats(trip), width = way->plan->common.info.output_width;
    float scale = (float)(1.0 / trip->width / trip->height);
    float *values = (float *)scratch + line_fft_pitch(trip->row_inverse) / sizeof(float);
    for (size_t row = first; row < end; row++) {
        memcpy(scratch, way->transformed + row * floats, floats * sizeof(float));
        line_fft_run(trip->row_inverse, scratch, values);
        way->plan->kernels->scale(values + way->left, width, scale, way->output + row * width);
    }
}

void cpu_trip_finish(const struct cpu_trip *trip, const struct cpu_run *run, column_changer *change,
                     const void *user, size_t left, size_t top, size_t plane)
{
    const spectrad_plan_info *info = &run->plan->common.info;
    struct homeward way = {
        .trip = trip,
        .plan = run->plan,
        .change = change,
        .user = user,
        .transformed = (const float *)run->shared + top * cpu_trip_row_floats(trip),
        .left = left,
        .output = (float *)run->output + plane * info->output_width * info->output_height,
    };
    columns_run(&trip->columns, run, run->shared, run->shared, 1, visit_column, &way);
    run_ranges(run, info->output_height, trip->width * sizeof(float), restore_rows, &way);
}
