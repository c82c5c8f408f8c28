/* The one file that includes vkFFT.h. VkFFT is all headers, so the few calls that it should not
 * make as it does are redirected by macros, and its source stays as released. */
#include "engine/vulkan/fft.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/plan_cache.h"
#include "engine/planner_lock.h"
#include "engine/vulkan/fft_heap.h"
#include "engine/vulkan/pipeline_cache.h"

#include <glslang/Include/glslang_c_interface.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_ALLOCATIONS = 128 };

/* What VkFFT is given. It passes `device` and `queue` on as the lvalues that it was pointed to,
 * which is how the redirected calls find this struct. */
struct host {
    VkDevice device;
    VkQueue queue;
    struct gpu *gpu;
    struct {
        VkDeviceMemory memory;
        VkDeviceSize bytes;
    } charges[MAX_ALLOCATIONS];
    spectrad_error failure; /* of a redirected call, which says more than VkFFT's code */
};

/* VkFFT's tables and work buffers count against the budget. */
static VkResult allocate_memory(struct host *host, const VkMemoryAllocateInfo *info,
                                VkDeviceMemory *memory)
{
    spectrad_budget *budget = host->gpu->common.params.budget;
    size_t slot = 0;
    while (slot < MAX_ALLOCATIONS && host->charges[slot].memory)
        slot++;
    if (slot == MAX_ALLOCATIONS || !budget_charge(budget, info->allocationSize, &host->failure))
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    if (!VK_CALL(host->gpu, &host->failure, vkAllocateMemory, host->device, info, NULL, memory)) {
        budget_refund(budget, info->allocationSize);
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    host->charges[slot].memory = *memory;
    host->charges[slot].bytes = info->allocationSize;
    return VK_SUCCESS;
}

static void free_memory(struct host *host, VkDeviceMemory memory)
{
    for (size_t slot = 0; memory && slot < MAX_ALLOCATIONS; slot++) {
        if (host->charges[slot].memory == memory) {
            vkFreeMemory(host->device, memory, NULL);
            budget_refund(host->gpu->common.params.budget, host->charges[slot].bytes);
            host->charges[slot].memory = VK_NULL_HANDLE;
        }
    }
}

/* Where planning shares the one queue, analysis waits for a submission and not for a whole plan. */
static VkResult submit(struct host *host, const VkSubmitInfo *submission, VkFence fence)
{
    VkResult result = queue_submit(host->gpu->queues[QUEUE_PLANNING], submission, fence);
    result_check(&host->gpu->common, result, "vkQueueSubmit", &host->failure);
    return result;
}

void fft_compiler_retain(void)
{
    planner_lock();
    glslang_initialize_process();
    planner_unlock();
}

void fft_compiler_release(void)
{
    planner_lock();
    glslang_finalize_process();
    planner_unlock();
}

#define HOST_OF(lvalue, member) CONTAINER_OF(&(lvalue), struct host, member)
#define vkAllocateMemory(handle, info, callbacks, memory)                                          \
    allocate_memory(HOST_OF(handle, device), info, memory)
#define vkFreeMemory(handle, memory, callbacks) free_memory(HOST_OF(handle, device), memory)
#define vkQueueSubmit(handle, count, submission, fence)                                            \
    submit(HOST_OF(handle, queue), submission, fence)
/* Its own barrier covers reads only, though the next pass writes the same memory. */
#define vkCmdPipelineBarrier(commands, ...) record_shader_barrier(commands)
/* It would finalise the compiler once for every plan that is destroyed. */
#define glslang_initialize_process() 1
#define glslang_finalize_process() ((void)0)
/* A plan that fails prints its shader. */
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

struct fft {
    struct host host;
    struct fft_heap heap;
    VkFFTApplication application;
    bool initialised;
    VkBuffer buffer; /* VkFFT rewrites its descriptors if this variable's address changes */
    pfUINT buffer_bytes;
    pthread_mutex_t record_lock; /* recording writes into the application */
};

/* All that decides the code, and no pointer: its bytes name the plan in the cache. */
static void describe(VkFFTConfiguration *configuration, const struct fft_shape *shape)
{
    memset(configuration, 0, sizeof *configuration);
    configuration->FFTdim = 1;
    configuration->size[0] = shape->size;
    configuration->numberBatches = shape->rows;
    configuration->performR2C = shape->real;
    configuration->makeForwardPlanOnly = 1;
    configuration->disableMergeSequencesR2C = 1; /* rows that share a transform leak */
    configuration->useLUT = 1;                   /* a GPU's own sine and cosine cost a digit */
    configuration->useLUT_4step = 1;
    configuration->disableSetLocale = 1;
}

static void attach(VkFFTConfiguration *configuration, struct fft *fft, struct recorder *recorder)
{
    configuration->physicalDevice = &fft->host.gpu->adapter.handle;
    configuration->device = &fft->host.device;
    configuration->queue = &fft->host.queue;
    configuration->commandPool = &recorder->command_pool;
    configuration->fence = &recorder->fence;
    /* No buffer here, only its size: given one now, Bluestein's sizes return zeros. */
    configuration->bufferSize = &fft->buffer_bytes;
}

/* VkFFT prints numbers into GLSL, so they need a decimal point whatever the program's locale. */
static VkFFTResult initialise(VkFFTApplication *application, VkFFTConfiguration configuration)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return VKFFT_ERROR_MALLOC_FAILED;
    locale_t previous = uselocale(plain);
    planner_lock();
    VkFFTResult result = initializeVkFFT(application, configuration);
    planner_unlock();
    uselocale(previous);
    freelocale(plain);
    return result;
}

/* Takes the SPIR-V and the driver's code from the cache, or leaves them there. */
static VkFFTResult compile(struct fft *fft, const struct fft_shape *shape,
                           struct recorder *recorder)
{
    struct gpu *gpu = fft->host.gpu;
    VkFFTConfiguration configuration;
    describe(&configuration, shape);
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

static bool plan(struct fft *fft, const struct fft_shape *shape, struct recorder *recorder,
                 spectrad_error *error)
{
    VkFFTResult result = compile(fft, shape, recorder);
    fft->initialised = result == VKFFT_SUCCESS;
    if (fft->initialised)
        return true;
    if (fft->host.failure.code)
        return fail(error, fft->host.failure.code, "%s", fft->host.failure.message);
    return fail(error, SPECTRAD_ERROR_SYSTEM, "VkFFT cannot plan size %u on %s (%s)", shape->size,
                fft->host.gpu->common.device.name, getVkFFTErrorString(result));
}

struct fft *fft_create(struct gpu *gpu, const struct fft_shape *shape, const struct block *block,
                       spectrad_error *error)
{
    struct fft *fft = calloc(1, sizeof *fft);
    if (!fft) {
        fail_memory(error);
        return NULL;
    }
    fft->host.gpu = gpu;
    fft->host.device = gpu->device;
    fft->host.queue = gpu->queues[QUEUE_PLANNING]->handle;
    fft->buffer = block->buffer;
    fft->buffer_bytes = block->bytes;
    fft_heap_init(&fft->heap);
    pthread_mutex_init(&fft->record_lock, NULL);

    struct recorder recorder;
    if (!recorder_create(&recorder, gpu, QUEUE_PLANNING, error) ||
        !plan(fft, shape, &recorder, error))
        fft_destroy(&fft);
    recorder_destroy(&recorder);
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
    /* A plan that failed midway leaves some behind. */
    for (size_t slot = 0; slot < MAX_ALLOCATIONS; slot++)
        free_memory(&fft->host, fft->host.charges[slot].memory);
    fft_heap_clear(&fft->heap);
    pthread_mutex_destroy(&fft->record_lock);
    free(fft);
}

void fft_record(struct fft *fft, struct recorder *recorder)
{
    VkFFTLaunchParams launch = {.commandBuffer = &recorder->commands, .buffer = &fft->buffer};
    pthread_mutex_lock(&fft->record_lock);
    VkFFTResult result = VkFFTAppend(&fft->application, -1, &launch);
    pthread_mutex_unlock(&fft->record_lock);
    if (result != VKFFT_SUCCESS && !recorder->failed) {
        recorder->failed = true;
        fail(&recorder->failure, SPECTRAD_ERROR_SYSTEM, "VkFFT cannot record its transform (%s)",
             getVkFFTErrorString(result));
    }
}
