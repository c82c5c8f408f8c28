/* The kernel of convolve, and the mask of filter. */
#include "base/error.h"
#include "base/macros.h"
#include "job/image/image_task.h"

#include <math.h>

static enum job_part operand_part(const struct image_task *task)
{
    return task->operation == IMAGE_CONVOLVE ? JOB_PART_KERNEL : JOB_PART_MASK;
}

static bool check_size(const struct image_task *task, double width, double height,
                       spectrad_error *error)
{
    const char *what = operand_part(task) == JOB_PART_KERNEL ? "the kernel" : "the mask";
    return job_check_size(task->run, what, width * height, "pixels", error) &&
           job_check_length(what, MAX(width, height), error);
}

static bool measure_file(struct image_task *task, enum job_part part, spectrad_error *error)
{
    struct picture_header *header = &task->operand;
    if (!image_read_header(task, part, header, error))
        return false;
    if (header->kind == FILE_NPY && (header->channels > 1 || header->is_complex))
        return fail(error, SPECTRAD_ERROR_INVALID, "the %s must be a real array of two axes",
                    job_part_names[part]);
    if (header->channels > 1)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "the %s must be a grey picture with no alpha, but it has %u channels; resample "
                    "with scale=1 and gray=true makes it one",
                    job_part_names[part], header->channels);
    return check_size(task, (double)header->width, (double)header->height, error);
}

bool image_operand_measure(struct image_task *task, spectrad_error *error)
{
    if (task->run->parts[operand_part(task)])
        return measure_file(task, operand_part(task), error);
    const struct kernel_formula *kernel = &task->options->kernel;
    if (kernel->shape == KERNEL_NONE)
        return true;
    double side =
        kernel->shape == KERNEL_BOX ? kernel->size : 2 * floor(4 * kernel->size + 0.5) + 1;
    if (!check_size(task, side, side, error))
        return false;
    task->operand.width = task->operand.height = (size_t)side;
    return true;
}

static double formula_at(const struct kernel_formula *kernel, size_t index, size_t side)
{
    double sigmas = ((double)index - (double)(side - 1) / 2) / kernel->size;
    return kernel->shape == KERNEL_BOX ? 1 : exp(-sigmas * sigmas / 2);
}

/* Both formulas are separable. The first row holds the profile until it is the last to be made. */
static void fill_formula(const struct kernel_formula *kernel, size_t side, float *values)
{
    double sum = 0;
    for (size_t i = 0; i < side; i++) {
        values[i] = (float)formula_at(kernel, i, side);
        sum += values[i];
    }
    for (size_t row = side; row-- > 0;) {
        double weight = formula_at(kernel, row, side) / (sum * sum);
        for (size_t column = 0; column < side; column++)
            values[row * side + column] = (float)(values[column] * weight);
    }
}

bool image_operand_fill(const struct image_task *task, float *values, spectrad_error *error)
{
    const struct picture_header *header = &task->operand;
    enum job_part part = operand_part(task);
    if (!task->run->parts[part]) {
        fill_formula(&task->options->kernel, header->width, values);
        return true;
    }
    if (!image_read_part(task, part, &(struct picture_target){.planes = values}, error))
        return false;
    if (header->kind == FILE_NPY)
        return true;

    size_t count = header->width * header->height;
    double unit = part == JOB_PART_MASK ? white_of(header->depth) : 0;
    for (size_t i = 0; part == JOB_PART_KERNEL && i < count; i++)
        unit += values[i];
    if (unit == 0)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "the kernel is all black, so it cannot be scaled to sum 1");
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(values[i] / unit);
    return true;
}
