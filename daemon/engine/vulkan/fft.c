/* The one file that includes vkFFT.h. VkFFT is a library of headers, so macros defined before the
 * include can redirect the calls that it makes. That mends its leaks, barriers and error reports
 * while its source stays as released. */
#include "engine/vulkan/fft.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/plan_cache.h"
#include "engine/vulkan/fft_resources.h"
#include "engine/vulkan/pipeline.h"

#include <glslang/Include/glslang_c_interface.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- The layout of the buffers --------------------------------------------------------------- */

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

/* ---- Redirecting VkFFT's calls --------------------------------------------------------------- */

enum { SLICE_INPUT, SLICE_RESULT, SLICES };

/* The state that the redirected calls need. VkFFT is given pointers to `device` and `queue`, and
 * writes `*pointer` in its calls, so a macro can take the argument's address and find this
 * struct. */
struct vkfft_host {
    VkDevice device;
    VkQueue queue;
    struct gpu *gpu;
    struct fft_objects objects;
    spectrad_error failure; /* of a redirected call, which says more than VkFFT's code */

    /* The recording in progress. */
    struct command_recorder *recorder;
    struct block_slice slices[SLICES];
    const struct dispatch *others; /* see fft_rows */
    size_t others_left, others_per_pass;
};

/* Keeps a Vulkan call's failure, because VkFFT's own codes do not tell a lost or full device from a
 * size that it cannot plan. */
static VkResult note_result(struct vkfft_host *host, VkResult result, const char *call)
{
    result_check(&host->gpu->common, result, call, &host->failure);
    return result;
}

/* Locks the queue for each submission only. Where planning and analysis share a queue, analysis
 * then never waits for a whole plan. */
static VkResult submit(struct vkfft_host *host, const VkSubmitInfo *submission, VkFence fence)
{
    VkResult result = queue_submit(host->gpu->queues[QUEUE_PLANNING], submission, fence);
    return note_result(host, result, "vkQueueSubmit");
}

/* VkFFT can only bind a buffer from its start. So it is given fake handles, and write_descriptor
 * replaces each by the real buffer and the slice's offset. */
static VkBuffer fake_handle(const struct vkfft_host *host, size_t slice)
{
    return (VkBuffer)(uintptr_t)&host->slices[slice];
}

static void write_descriptor(struct vkfft_host *host, const VkWriteDescriptorSet *given)
{
    VkDescriptorBufferInfo buffer = *given->pBufferInfo;
    for (size_t slice = 0; slice < SLICES; slice++) {
        if (given->pBufferInfo->buffer == fake_handle(host, slice)) {
            buffer.buffer = host->slices[slice].block->buffer;
            buffer.offset += host->slices[slice].offset;
        }
    }
    if (!gpu_check_binding(host->gpu, buffer.range, true, "VkFFT's padding of this size",
                           &host->failure))
        buffer.range = host->gpu->max_aligned_binding_bytes; /* valid, though the plan has failed */
    VkWriteDescriptorSet write = *given;
    write.pBufferInfo = &buffer;
    vkUpdateDescriptorSets(host->device, 1, &write, 0, NULL);
}

/* The other dispatches come after the pass, where they fill the device as its long workgroups end.
 * VkFFT's own barrier covers only reads, although its next pass writes the same memory. */
static void end_pass(struct vkfft_host *host, VkCommandBuffer commands)
{
    for (size_t i = 0; i < host->others_per_pass && host->others_left > 0; i++, host->others_left--)
        record_overlapping_dispatch(host->recorder, host->others++);
    record_shader_barrier(commands);
}

/* Guards glslang, whose state is process-wide. It must differ from FFTW's planner lock: VkFFT
 * allocates while this is held, and that may evict one of FFTW's plans. */
static pthread_mutex_t compiler_lock = PTHREAD_MUTEX_INITIALIZER;

void fft_compiler_retain(void)
{
    pthread_mutex_lock(&compiler_lock);
    glslang_initialize_process();
    pthread_mutex_unlock(&compiler_lock);
}

void fft_compiler_release(void)
{
    pthread_mutex_lock(&compiler_lock);
    glslang_finalize_process();
    pthread_mutex_unlock(&compiler_lock);
}

#define HOST_OF(lvalue, member) CONTAINER_OF(&(lvalue), struct vkfft_host, member)
#define OBJECTS_OF(handle) (&HOST_OF(handle, device)->objects)
#define vkAllocateMemory(handle, info, callbacks, memory)                                          \
    fft_allocate_memory(OBJECTS_OF(handle), info, memory, &HOST_OF(handle, device)->failure)
#define vkFreeMemory(handle, memory, callbacks) fft_free_memory(OBJECTS_OF(handle), memory)
#define vkCreateBuffer(handle, info, callbacks, buffer)                                            \
    note_result(HOST_OF(handle, device), fft_create_buffer(OBJECTS_OF(handle), info, buffer),      \
                "vkCreateBuffer")
#define vkDestroyBuffer(handle, buffer, callbacks) fft_destroy_buffer(OBJECTS_OF(handle), buffer)
#define vkCreateShaderModule(handle, info, callbacks, shader)                                      \
    note_result(HOST_OF(handle, device), fft_create_shader(OBJECTS_OF(handle), info, shader),      \
                "vkCreateShaderModule")
#define vkDestroyShaderModule(handle, ...) fft_destroy_shader(OBJECTS_OF(handle))
#define vkQueueSubmit(handle, count, submission, fence)                                            \
    submit(HOST_OF(handle, queue), submission, fence)
#define vkUpdateDescriptorSets(handle, count, write, ...)                                          \
    write_descriptor(HOST_OF(handle, device), write)
#define NOTED(call, handle, ...)                                                                   \
    note_result(HOST_OF(handle, device), call(handle, __VA_ARGS__), #call)
#define vkAllocateCommandBuffers(...) NOTED(vkAllocateCommandBuffers, __VA_ARGS__)
#define vkAllocateDescriptorSets(...) NOTED(vkAllocateDescriptorSets, __VA_ARGS__)
#define vkBindBufferMemory(...) NOTED(vkBindBufferMemory, __VA_ARGS__)
#define vkCreateComputePipelines(...) NOTED(vkCreateComputePipelines, __VA_ARGS__)
#define vkCreateDescriptorPool(...) NOTED(vkCreateDescriptorPool, __VA_ARGS__)
#define vkCreateDescriptorSetLayout(...) NOTED(vkCreateDescriptorSetLayout, __VA_ARGS__)
#define vkCreatePipelineLayout(...) NOTED(vkCreatePipelineLayout, __VA_ARGS__)
#define vkMapMemory(...) NOTED(vkMapMemory, __VA_ARGS__)
#define vkResetFences(...) NOTED(vkResetFences, __VA_ARGS__)
#define vkWaitForFences(...) NOTED(vkWaitForFences, __VA_ARGS__)
/* This call names no device, so the macro takes it from the caller's `app`. */
#define vkCmdPipelineBarrier(commands, ...)                                                        \
    end_pass(HOST_OF(*app->configuration.device, device), commands)
/* VkFFT would finalise glslang with every plan that it destroys. See fft_compiler_retain. */
#define glslang_initialize_process() 1
#define glslang_finalize_process() ((void)0)
/* VkFFT prints the shader of a plan that fails, and this library must never print. */
#undef printf
#define printf(...) ((void)0)

#define malloc(bytes) fft_heap_calloc(1, bytes)
#define calloc fft_heap_calloc
#define free fft_heap_free

#define VKFFT_BACKEND 0
#include <vkFFT.h>

#undef malloc
#undef calloc
#undef free

/* ---- Plans ----------------------------------------------------------------------------------- */

/* Thread-safety: any thread may record it, under `record_lock`. */
struct fft {
    struct vkfft_host host;
    struct fft_heap heap;
    VkFFTApplication application;
    bool initialised;
    VkBuffer fake_handles[SLICES];
    pfUINT bytes[SLICES];
    pthread_mutex_t record_lock; /* recording writes into the application */
};

static void describe_axes(VkFFTConfiguration *configuration, const struct fourier_shape *shape)
{
    /* Axes of length 1 are left out: VkFFT's DCT is inconsistent about them, and the rest need not
     * see them. A padded real row of one value is already its own complex spectrum. */
    for (size_t axis = 0; axis < COUNT_OF(shape->lengths); axis++) {
        if (shape->lengths[axis] > 1)
            configuration->size[configuration->FFTdim++] = shape->lengths[axis];
    }
    configuration->numberBatches = shape->batch;
    configuration->doublePrecision = shape->is_double;
    configuration->performDCT = shape->kind >= FOURIER_DCT ? 2 : 0;
    configuration->performR2C = shape->lengths[0] > 1 && (shape->kind == FOURIER_REAL_FORWARD ||
                                                          shape->kind == FOURIER_REAL_INVERSE);
}

static bool is_inverse(const struct fourier_shape *shape)
{
    return shape->kind == FOURIER_INVERSE || shape->kind == FOURIER_REAL_INVERSE ||
           shape->kind == FOURIER_IDCT;
}

static uint32_t largest_prime_factor(uint32_t number)
{
    for (uint32_t factor = 2; factor <= number / factor; factor++) {
        while (number % factor == 0 && number > factor)
            number /= factor;
    }
    return number;
}

/* A guess, on which only speed depends. VkFFT has radices up to 13, and Rader's algorithm for a
 * prime that is small or one more than a product of those. */
static bool needs_bluestein(uint32_t length)
{
    uint32_t prime = largest_prime_factor(length);
    return prime > 89 && largest_prime_factor(prime - 1) > 13;
}

/* Sets all that determines the generated code. It sets no pointer, because a hash of these bytes
 * names the plan in the cache. */
static void describe(VkFFTConfiguration *configuration, const struct fft_recipe *recipe)
{
    const struct fourier_shape *shape = &recipe->shape;
    memset(configuration, 0, sizeof *configuration);
    describe_axes(configuration, shape);
    configuration->makeInversePlanOnly = is_inverse(shape);
    configuration->makeForwardPlanOnly = !is_inverse(shape);
    configuration->isInputFormatted = recipe->out_of_place;
    for (pfUINT axis = 0, stride = 1; recipe->out_of_place && axis < configuration->FFTdim; axis++)
        configuration->inputBufferStride[axis] = stride *= configuration->size[axis];

    /* VkFFT can put two real rows through one complex transform, but then each gets the other's
     * rounding errors. Allow that only where a further axis combines the rows anyway. */
    configuration->disableMergeSequencesR2C =
        shape->kind != FOURIER_REAL_FORWARD || configuration->FFTdim < 2;
    /* With Bluestein's algorithm, real rows are faster if VkFFT converts them as it reads and
     * writes. Other lengths are slower that way. */
    configuration->forceCallbackVersionRealTransforms =
        shape->kind == FOURIER_REAL_FORWARD && configuration->FFTdim == 1 &&
        !recipe->out_of_place && shape->lengths[0] % 2 == 1 && needs_bluestein(shape->lengths[0]);
    configuration->useLUT = 1; /* tables, since a GPU's own sine and cosine lose a digit */
    configuration->useLUT_4step = 1;
    /* With VkFFT's default of 32 bytes, columns of 4096 points take more than twice as long. */
    configuration->coalescedMemory = configuration->FFTdim > 1 ? 64 : 0;
    configuration->disableSetLocale = 1;
}

static void attach(VkFFTConfiguration *configuration, struct fft *fft,
                   struct command_recorder *recorder)
{
    configuration->physicalDevice = &fft->host.gpu->adapter.handle;
    configuration->device = &fft->host.device;
    configuration->queue = &fft->host.queue;
    configuration->commandPool = &recorder->command_pool;
    configuration->fence = &recorder->fence;
    /* Give only the buffers' sizes. If VkFFT gets a buffer now, the sizes that use Bluestein's
     * algorithm return zeros. */
    configuration->bufferSize = &fft->bytes[SLICE_RESULT];
    configuration->inputBufferSize = &fft->bytes[SLICE_INPUT];
}

/* VkFFT prints numbers into GLSL, so they need a decimal point. A program that uses this library
 * may have set any locale. */
static VkFFTResult initialise(VkFFTApplication *application, VkFFTConfiguration configuration)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return VKFFT_ERROR_MALLOC_FAILED;
    locale_t previous = uselocale(plain);
    pthread_mutex_lock(&compiler_lock);
    VkFFTResult result = initializeVkFFT(application, configuration);
    pthread_mutex_unlock(&compiler_lock);
    uselocale(previous);
    freelocale(plain);
    return result;
}

/* Builds the plan. The SPIR-V and the driver's code come from the plan cache, or are stored
 * there. */
static VkFFTResult compile(struct fft *fft, const struct fft_recipe *recipe,
                           struct command_recorder *recorder)
{
    struct gpu *gpu = fft->host.gpu;
    VkFFTConfiguration configuration;
    describe(&configuration, recipe);
    char description[64];
    snprintf(description, sizeof description, "VkFFT %d with %" PRIx64, VkFFTGetVersion(),
             plan_cache_digest(&configuration, sizeof configuration));
    attach(&configuration, fft, recorder);

    struct pipeline_cache pipelines;
    pipeline_cache_open(&pipelines, gpu, description);
    size_t code_bytes;
    void *code = plan_cache_load(&gpu->common, description, &code_bytes);
    configuration.pipelineCache = &pipelines.handle;
    configuration.loadApplicationString = code;
    configuration.loadApplicationFromString = code != NULL;
    configuration.saveApplicationToString = !code && gpu->common.params.cache_store;

    fft_heap_use(&fft->heap);
    VkFFTResult result = initialise(&fft->application, configuration);
    fft_heap_use(NULL);

    if (result == VKFFT_SUCCESS && configuration.saveApplicationToString)
        plan_cache_store(&gpu->common, description, fft->application.saveApplicationString,
                         fft->application.applicationStringSize);
    pipeline_cache_close(&pipelines, gpu, result == VKFFT_SUCCESS);
    free(code);
    return result;
}

static bool plan(struct fft *fft, const struct fft_recipe *recipe,
                 struct command_recorder *recorder, spectrad_error *error)
{
    const uint32_t *lengths = recipe->shape.lengths;
    if (lengths[0] == 1 && fourier_rows(&recipe->shape) == 1)
        return true;
    VkFFTResult result = compile(fft, recipe, recorder);
    fft->initialised = result == VKFFT_SUCCESS;
    if (fft->host.failure.code)
        return fail_with(error, &fft->host.failure);
    return fft->initialised ||
           fail(error, SPECTRAD_ERROR_UNSUPPORTED, "VkFFT cannot plan %u by %u by %u on %s (%s)",
                lengths[0], lengths[1], lengths[2], fft->host.gpu->common.device.name,
                getVkFFTErrorString(result));
}

struct fft *fft_create(struct gpu *gpu, const struct fft_recipe *recipe, spectrad_error *error)
{
    struct fft *fft = calloc(1, sizeof *fft);
    if (!fft) {
        fail_memory(error);
        return NULL;
    }
    fft->host.gpu = fft->host.objects.gpu = gpu;
    fft->host.device = gpu->device;
    fft->host.queue = gpu->queues[QUEUE_PLANNING]->handle;
    for (size_t slice = 0; slice < SLICES; slice++)
        fft->fake_handles[slice] = fake_handle(&fft->host, slice);
    fft->bytes[SLICE_INPUT] = fft_input_bytes(recipe);
    fft->bytes[SLICE_RESULT] = fft_result_bytes(&recipe->shape);
    fft_heap_init(&fft->heap);
    pthread_mutex_init(&fft->record_lock, NULL);

    struct command_recorder recorder;
    if (!command_recorder_create(&recorder, gpu, QUEUE_PLANNING, error) ||
        !plan(fft, recipe, &recorder, error))
        fft_destroy(&fft);
    command_recorder_destroy(&recorder);
    return fft;
}

void fft_destroy(struct fft **handle)
{
    struct fft *fft = *handle;
    if (!fft)
        return;
    *handle = NULL;
    if (fft->initialised)
        deleteVkFFT(&fft->application);
    fft_objects_clear(&fft->host.objects);
    fft_heap_clear(&fft->heap);
    pthread_mutex_destroy(&fft->record_lock);
    free(fft);
}

static bool renew_set(VkFFTAxis *pass, struct command_recorder *recorder)
{
    pass->specializationConstants.performBufferSetUpdate = 1;
    return !pass->pipeline ||
           command_recorder_allocate_set(recorder, pass->descriptorSetLayout, &pass->descriptorSet);
}

/* VkFFT gives each pass one descriptor set, which cannot change while a batch that uses it is in
 * flight. So each recording replaces the sets by new ones from the recorder. */
static bool renew_sets(VkFFTPlan *plan, struct command_recorder *recorder)
{
    bool renewed = renew_set(&plan->R2Cdecomposition, recorder);
    for (size_t axis = 0; axis < COUNT_OF(plan->axes); axis++) {
        for (size_t pass = 0; pass < COUNT_OF(plan->axes[0]); pass++)
            renewed = renewed && renew_set(&plan->axes[axis][pass], recorder) &&
                      renew_set(&plan->inverseBluesteinAxes[axis][pass], recorder);
    }
    return renewed;
}

/* The caller holds `record_lock`. */
static void append(struct fft *fft, struct command_recorder *recorder, struct block_slice input,
                   struct block_slice result)
{
    VkFFTApplication *application = &fft->application;
    bool inverse = application->configuration.makeInversePlanOnly;
    VkFFTLaunchParams launch = {
        .commandBuffer = &recorder->commands,
        .buffer = &fft->fake_handles[SLICE_RESULT],
        .inputBuffer =
            application->configuration.isInputFormatted ? &fft->fake_handles[SLICE_INPUT] : NULL,
    };
    fft->host.recorder = recorder;
    fft->host.slices[SLICE_INPUT] = input;
    fft->host.slices[SLICE_RESULT] = result;
    if (!renew_sets(inverse ? application->localFFTPlan_inverse : application->localFFTPlan,
                    recorder))
        return;
    VkFFTResult outcome = VkFFTAppend(application, inverse ? 1 : -1, &launch);
    if (outcome != VKFFT_SUCCESS && !fft->host.failure.code)
        fail(&fft->host.failure, SPECTRAD_ERROR_SYSTEM, "VkFFT cannot record its transform (%s)",
             getVkFFTErrorString(outcome));
    if (fft->host.failure.code) {
        recorder->failed = true;
        recorder->failure = fft->host.failure;
    }
}

void fft_record(struct fft *fft, struct command_recorder *recorder, struct block_slice input,
                struct block_slice result)
{
    if (!fft->initialised) /* every axis has length 1 */
        return;
    pthread_mutex_lock(&fft->record_lock);
    append(fft, recorder, input, result);
    pthread_mutex_unlock(&fft->record_lock);
}

void fft_record_rows(struct fft *fft, struct command_recorder *recorder,
                     const struct fft_rows *rows)
{
    VkFFTPlan *plan = fft->application.localFFTPlan;
    pthread_mutex_lock(&fft->record_lock);
    fft->host.others = rows->others;
    fft->host.others_left = rows->other_count;
    fft->host.others_per_pass = divide_up(rows->other_count, plan->numAxisUploads[0]);

    /* VkFFT takes a batch of rows for a second axis. Once the shaders are compiled, that length
     * only decides how many workgroups are dispatched. */
    pfUINT *batch = &plan->actualFFTSizePerAxis[0][1];
    pfUINT whole_batch = *batch;
    *batch = MIN(rows->count, whole_batch);
    append(fft, recorder, rows->slice, rows->slice);
    *batch = whole_batch;

    fft->host.others_left = 0;
    pthread_mutex_unlock(&fft->record_lock);
}
