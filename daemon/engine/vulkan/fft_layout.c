#include "engine/vulkan/fft.h"

#include "base/macros.h"

bool fft_can_be_out_of_place(const struct fourier_shape *shape)
{
    return shape->kind <= FOURIER_REAL_FORWARD && shape->lengths[0] > 1;
}

uint64_t fft_pitch(const struct fourier_shape *shape)
{
    return MAX(fourier_input_columns(shape), fourier_output_columns(shape));
}

static uint64_t bytes_with_pitch(const struct fourier_shape *shape, uint64_t pitch)
{
    return pitch * fourier_rows(shape) * shape->batch * fourier_real_bytes(shape);
}

uint64_t fft_result_bytes(const struct fourier_shape *shape)
{
    return bytes_with_pitch(shape, fft_pitch(shape));
}

uint64_t fft_input_bytes(const struct fft_recipe *recipe)
{
    const struct fourier_shape *shape = &recipe->shape;
    return bytes_with_pitch(shape,
                            recipe->out_of_place ? fourier_input_columns(shape) : fft_pitch(shape));
}
