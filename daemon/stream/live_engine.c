#include "stream/live_engine.h"

#include "base/clock.h"
#include "base/error.h"

#include <stdio.h>

static void serve(struct live_engine *engine, spectrad_context *context)
{
    const spectrad_device_info *device = spectrad_context_device(context);
    engine->status = (struct compute_status){
        .state = engine->recovery.state,
        .backend = device->backend,
        .is_software = device->software,
    };
    snprintf(engine->status.device, sizeof engine->status.device, "%s", device->name);
    engine->context = context;
    engine->is_away = false;
    engine->step_ns = INT64_MAX;
    engine->phase = ENGINE_SERVING;
}

void live_engine_init(struct live_engine *engine, struct registry *registry,
                      const struct hub_params *params)
{
    *engine = (struct live_engine){
        .registry = registry,
        .settings = params->compute,
        .open = params->open_engine,
        .budget = params->budget,
        .recovery.user = "streams",
    };
    serve(engine, params->engine);
    recovery_expect(&engine->recovery, engine->status.backend, engine->status.device);
}

void live_engine_clear(struct live_engine *engine)
{
    spectrad_context_destroy(&engine->context);
    spectrad_context_destroy(&engine->successor);
}

struct compute_status live_engine_status(const struct live_engine *engine)
{
    pthread_mutex_lock(&engine->registry->lock);
    struct compute_status status = engine->status;
    pthread_mutex_unlock(&engine->registry->lock);
    return status;
}

static void begin_draining(struct live_engine *engine)
{
    engine->phase = ENGINE_DRAINING;
    registry_wake_scheduler(engine->registry);
}

/* Some drivers report a full device as a want of host memory. */
static bool may_be_the_device(spectrad_code code)
{
    return code == SPECTRAD_ERROR_DEVICE_LOST || code == SPECTRAD_ERROR_DEVICE_MEMORY ||
           code == SPECTRAD_ERROR_HOST_MEMORY || code == SPECTRAD_ERROR_SYSTEM;
}

/* One client that asks for more than the device has must not interrupt the others again and again.
 * Under `auto` the processor will serve it. */
static bool asks_too_much(const struct live_engine *engine, const struct analysis *suspect)
{
    return suspect && !suspect->has_run && recovery_is_recent(&engine->recovery, monotonic_ns()) &&
           (engine->settings->backend != SPECTRAD_BACKEND_AUTO || engine->recovery.lacks_cpu);
}

bool live_engine_excuses(struct live_engine *engine, const spectrad_error *cause,
                         const struct analysis *suspect)
{
    spectrad_error fault = *cause;
    if (spectrad_context_is_lost(engine->context) && cause->code != SPECTRAD_ERROR_DEVICE_LOST)
        fail(&fault, SPECTRAD_ERROR_DEVICE_LOST, "the Vulkan device was lost");
    if (spectrad_context_device(engine->context)->backend != SPECTRAD_BACKEND_VULKAN ||
        !may_be_the_device(fault.code))
        return false;

    pthread_mutex_lock(&engine->registry->lock);
    bool is_serving = engine->phase == ENGINE_SERVING;
    bool is_refused =
        is_serving && fault.code != SPECTRAD_ERROR_DEVICE_LOST && asks_too_much(engine, suspect);
    if (is_refused) {
        recovery_count_fault(&engine->recovery, &fault);
    } else if (is_serving) {
        recovery_note_fault(&engine->recovery, &fault, monotonic_ns());
        engine->status.state = COMPUTE_RECOVERING;
        begin_draining(engine);
    }
    pthread_mutex_unlock(&engine->registry->lock);
    return !is_refused;
}

void live_engine_let_go(struct live_engine *engine)
{
    pthread_mutex_lock(&engine->registry->lock);
    engine->phase = ENGINE_DRAINED;
    engine->step_ns = monotonic_ns();
    pthread_cond_broadcast(&engine->registry->planner_wakeup);
    pthread_mutex_unlock(&engine->registry->lock);
}

static void resume(struct live_engine *engine, spectrad_context *context)
{
    serve(engine, context);
    pthread_cond_broadcast(&engine->registry->planner_wakeup);
    registry_wake_scheduler(engine->registry);
}

static void destroy_context(struct live_engine *engine)
{
    spectrad_context *context = engine->context;
    engine->context = NULL;
    pthread_mutex_unlock(&engine->registry->lock);
    spectrad_context_destroy(&context);
    pthread_mutex_lock(&engine->registry->lock);
    if (engine->successor)
        resume(engine, engine->successor);
    engine->successor = NULL;
}

static void take_step(struct live_engine *engine, enum recovery_step step)
{
    if (!engine->context)
        engine->step_ns = monotonic_ns();
    pthread_mutex_unlock(&engine->registry->lock);
    struct compute_settings settings = recovery_settings(&engine->recovery, engine->settings, step);
    spectrad_error error;
    spectrad_context *context = engine->open(&settings, engine->budget, &error);
    recovery_note_step(&engine->recovery, step, context ? NULL : &error, monotonic_ns());
    pthread_mutex_lock(&engine->registry->lock);

    if (context && engine->context) {
        engine->successor = context;
        begin_draining(engine);
    } else if (context) {
        resume(engine, context);
    }
}

/* Subscribers that wait for a plan are then answered without it. */
static void tell_of_absence(struct live_engine *engine)
{
    engine->is_away = true;
    pthread_mutex_unlock(&engine->registry->lock);
    registry_wake_network(engine->registry);
    pthread_mutex_lock(&engine->registry->lock);
}

static bool tend(struct live_engine *engine, int64_t *wake_ns)
{
    if (engine->phase == ENGINE_DRAINED && engine->context) {
        destroy_context(engine);
        return true;
    }
    enum recovery_step step =
        recovery_next_step(&engine->recovery, engine->settings, monotonic_ns());
    if (step != STEP_NONE) {
        take_step(engine, step);
        return true;
    }
    if (!engine->context && !engine->is_away) {
        tell_of_absence(engine);
        return true;
    }
    engine->step_ns = INT64_MAX;
    *wake_ns = MIN(*wake_ns, recovery_retry_ns(&engine->recovery));
    return false;
}

bool live_engine_tend(struct live_engine *engine, int64_t *wake_ns)
{
    if (engine->is_tended || engine->phase == ENGINE_DRAINING ||
        (engine->phase == ENGINE_DRAINED && engine->plans > 0))
        return false;
    engine->is_tended = true;
    bool has_worked = tend(engine, wake_ns);
    engine->is_tended = false;
    return has_worked;
}
