#include "api/metrics.h"

#include "api/status.h"
#include "base/clock.h"
#include "base/macros.h"
#include "base/prometheus.h"
#include "mqtt/publishers.h"

#include <dirent.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void write_compute(struct metrics *metrics, const struct service *service,
                          const struct hub_status *status)
{
    metrics_begin(metrics, METRIC_GAUGE, "spectrad_build_info", "The version, as a label.");
    metrics_add(metrics, LABELS("version", SPECTRAD_VERSION), 1);
    metrics_put(metrics, METRIC_GAUGE, "spectrad_healthy", "Whether /healthz answers 200.",
                status_is_healthy(service));
    metrics_begin(metrics, METRIC_GAUGE, "spectrad_compute_info", "What computes the streams.");
    metrics_add(metrics,
                LABELS("backend", spectrad_backend_name(status->compute.backend), "device",
                       status->compute.device),
                1);
    metrics_put(metrics, METRIC_GAUGE, "spectrad_compute_memory_bytes",
                "Memory in plans and buffers, as compute.memory counts it.",
                (double)spectrad_budget_used(service->budget));
}

static void write_recovery(struct metrics *metrics, const struct service *service)
{
    struct compute_user users[COMPUTE_USER_COUNT];
    status_list_users(service, users);
    const struct compute_user *end = users + COMPUTE_USER_COUNT;

    metrics_begin(metrics, METRIC_GAUGE, "spectrad_compute_state",
                  "1 for the state that a user of the device is in, and 0 for the others.");
    for (const struct compute_user *user = users; user < end; user++) {
        for (enum compute_state state = COMPUTE_READY; state < COMPUTE_STATE_COUNT; state++)
            metrics_add(metrics,
                        LABELS("user", user->recovery->user, "state", compute_state_name(state)),
                        state == user->state);
    }
    static const char *const causes[FAULT_COUNT] = {
        [FAULT_LOST] = "lost",
        [FAULT_MEMORY] = "memory",
        [FAULT_DRIVER] = "driver",
    };
    metrics_begin(metrics, METRIC_COUNTER, "spectrad_compute_faults_total",
                  "Failures of the Vulkan device.");
    for (const struct compute_user *user = users; user < end; user++) {
        for (size_t fault = 0; fault < FAULT_COUNT; fault++)
            metrics_add(metrics, LABELS("user", user->recovery->user, "cause", causes[fault]),
                        (double)user->recovery->faults[fault]);
    }
    metrics_begin(metrics, METRIC_COUNTER, "spectrad_compute_recoveries_total",
                  "Contexts that took the place of a failed one.");
    for (const struct compute_user *user = users; user < end; user++) {
        const struct recovery *recovery = user->recovery;
        metrics_add(metrics, LABELS("user", recovery->user, "backend", "vulkan"),
                    (double)recovery->rebuilds);
        metrics_add(metrics, LABELS("user", recovery->user, "backend", "cpu"),
                    (double)recovery->fallbacks);
    }
}

static void put_histogram(struct metrics *metrics, const char *name, const char *help,
                          const struct histogram *histogram)
{
    metrics_begin(metrics, METRIC_HISTOGRAM, name, help);
    metrics_add_histogram(metrics, NULL, histogram);
}

static void write_analyses(struct metrics *metrics, const struct hub_status *status)
{
    const struct stream_stats *stats = status->stats;
    metrics_put(metrics, METRIC_GAUGE, "spectrad_analyses", "Distinct live analyses.",
                (double)status->analyses);
    metrics_put(metrics, METRIC_COUNTER, "spectrad_frames_total",
                "Windows transformed for streams, counting each channel's.",
                (double)stats->transforms);
    metrics_put(metrics, METRIC_COUNTER, "spectrad_submissions_total", "Batches computed.",
                (double)stats->submissions);
    put_histogram(metrics, "spectrad_batch_frames", "Windows in a batch, counting each channel's.",
                  &stats->batch_transforms);
    put_histogram(metrics, "spectrad_batch_compute_seconds", "Time that a batch took to compute.",
                  &stats->compute_ns);
    put_histogram(metrics, "spectrad_frame_latency_seconds",
                  "Time from a frame's last sample until it is ready to send.", &stats->latency_ns);

    static const char *const reasons[SKIP_REASON_COUNT] = {
        [SKIP_BEHIND] = "behind",
        [SKIP_INPUT_GAP] = "input_gap",
    };
    metrics_begin(metrics, METRIC_COUNTER, "spectrad_skipped_frames_total",
                  "Frames that an analysis left out.");
    for (size_t i = 0; i < SKIP_REASON_COUNT; i++)
        metrics_add(metrics, LABELS("reason", reasons[i]), (double)stats->skipped_frames[i]);
}

static void write_clients(struct metrics *metrics, const struct hub_status *status)
{
    const struct stream_stats *stats = status->stats;
    metrics_put(metrics, METRIC_GAUGE, "spectrad_clients", "Open streams.",
                (double)status->clients);
    metrics_put(metrics, METRIC_COUNTER, "spectrad_sent_frames_total", "Frames sent, to anyone.",
                (double)stats->sent_frames);
    metrics_put(metrics, METRIC_COUNTER, "spectrad_sent_bytes_total",
                "Bytes of the messages that carried frames.", (double)stats->sent_bytes);
    metrics_put(metrics, METRIC_COUNTER, "spectrad_dropped_frames_total",
                "The sum of dropped in all messages sent.", (double)stats->dropped_frames);
}

static void write_source_states(struct metrics *metrics, const struct service *service)
{
    metrics_begin(metrics, METRIC_GAUGE, "spectrad_source_state",
                  "1 for the state that a source is in, and 0 for the others.");
    for (size_t i = 0; i < service->settings->source_count; i++) {
        const char *name = source_name(service->sources[i]);
        enum source_state present = monitor_source_state(service->monitor, service->sources[i]);
        for (enum source_state state = SOURCE_WAITING; state <= SOURCE_ENDED; state++)
            metrics_add(metrics, LABELS("source", name, "state", source_state_name(state)),
                        state == present);
    }
}

static void write_source_counters(struct metrics *metrics, const struct service *service)
{
    static const struct {
        const char *name, *help;
        size_t offset; /* of a uint64_t in the status */
    } counters[] = {
        {"spectrad_source_samples_total", "Samples of each channel.",
         offsetof(struct source_status, samples)},
        {"spectrad_source_overruns_total", "How often the device reported lost input.",
         offsetof(struct source_status, overruns)},
        {"spectrad_source_invalid_samples_total", "NaNs and infinities.",
         offsetof(struct source_status, invalid_samples)},
    };
    for (size_t c = 0; c < COUNT_OF(counters); c++) {
        metrics_begin(metrics, METRIC_COUNTER, counters[c].name, counters[c].help);
        for (size_t i = 0; i < service->settings->source_count; i++) {
            struct source_status status = source_status(service->sources[i]);
            const uint64_t *count = (const uint64_t *)((const char *)&status + counters[c].offset);
            metrics_add(metrics, LABELS("source", source_name(service->sources[i])),
                        (double)*count);
        }
    }
}

static void write_jobs(struct metrics *metrics, const struct service *service)
{
    struct worker_status lanes[LANE_COUNT];
    for (size_t i = 0; i < LANE_COUNT; i++)
        lanes[i] = worker_status(service->workers[i]);

    metrics_begin(metrics, METRIC_GAUGE, "spectrad_jobs", "Jobs that are queued or running.");
    for (size_t i = 0; i < LANE_COUNT; i++) {
        metrics_add(metrics, LABELS("lane", lanes[i].lane, "state", "queued"),
                    (double)lanes[i].queued);
        metrics_add(metrics, LABELS("lane", lanes[i].lane, "state", "running"),
                    (double)lanes[i].running);
    }
    static const char *const outcomes[TASK_OUTCOME_COUNT] = {
        [TASK_SUCCEEDED] = "succeeded",
        [TASK_FAILED] = "failed",
        [TASK_ABANDONED] = "abandoned",
    };
    metrics_begin(metrics, METRIC_COUNTER, "spectrad_finished_jobs_total", "Jobs that have ended.");
    for (size_t i = 0; i < LANE_COUNT; i++) {
        for (size_t outcome = 0; outcome < TASK_OUTCOME_COUNT; outcome++)
            metrics_add(metrics, LABELS("lane", lanes[i].lane, "outcome", outcomes[outcome]),
                        (double)lanes[i].stats->outcomes[outcome]);
    }
    metrics_begin(metrics, METRIC_HISTOGRAM, "spectrad_job_duration_seconds",
                  "Time that a job ran, without its wait in the queue.");
    for (size_t i = 0; i < LANE_COUNT; i++)
        metrics_add_histogram(metrics, LABELS("lane", lanes[i].lane), &lanes[i].stats->duration_ns);
    metrics_begin(metrics, METRIC_COUNTER, "spectrad_job_computations_total",
                  "Times that a job began to compute on a back end.");
    for (size_t i = 0; i < LANE_COUNT; i++) {
        metrics_add(metrics, LABELS("lane", lanes[i].lane, "backend", "cpu"),
                    (double)lanes[i].engine_stats->cpu_attempts);
        metrics_add(metrics, LABELS("lane", lanes[i].lane, "backend", "vulkan"),
                    (double)lanes[i].engine_stats->vulkan_attempts);
    }
    metrics_begin(metrics, METRIC_COUNTER, "spectrad_job_trials_total",
                  "Trials of a job's work on the GPU that have ended.");
    for (size_t i = 0; i < LANE_COUNT; i++)
        metrics_add(metrics, LABELS("lane", lanes[i].lane), (double)lanes[i].engine_stats->trials);
}

static void write_spools(struct metrics *metrics, const struct service *service)
{
    const struct spool_store *stores[] = {service->uploads, service->answers};
    metrics_begin(metrics, METRIC_GAUGE, "spectrad_spool_bytes",
                  "Room that the files of jobs take.");
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        metrics_add(metrics, LABELS("contents", stores[i]->contents, "place", "memory"),
                    (double)stores[i]->memory_bytes.used);
        metrics_add(metrics, LABELS("contents", stores[i]->contents, "place", "disk"),
                    (double)stores[i]->disk_bytes.used);
    }
}

static void write_responses(struct metrics *metrics, const struct response_counts *counts)
{
    metrics_begin(metrics, METRIC_COUNTER, "spectrad_http_responses_total",
                  "Answers to HTTP requests, other than accepted WebSockets.");
    for (unsigned status = 0; status < COUNT_OF(counts->by_status); status++) {
        if (counts->by_status[status] > 0)
            metrics_add(metrics, LABELS("code", number_label(status).text),
                        (double)counts->by_status[status]);
    }
}

/* Fields of /proc/self/stat, as proc(5) numbers them. */
enum { STAT_NAME = 2, STAT_THREADS = 20, STAT_START_TICKS = 22, STAT_RESIDENT_PAGES = 24 };

static bool read_stat(double fields[STAT_RESIDENT_PAGES + 1])
{
    char line[1024];
    FILE *file = fopen("/proc/self/stat", "re");
    if (!file)
        return false;
    /* The name may hold spaces and brackets of its own. */
    const char *space = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    for (size_t field = STAT_NAME + 1; space && field <= STAT_RESIDENT_PAGES; field++) {
        space = strchr(space + 1, ' ');
        fields[field] = space ? strtod(space, NULL) : 0;
    }
    return space != NULL;
}

static void write_stat(struct metrics *metrics)
{
    double fields[STAT_RESIDENT_PAGES + 1];
    if (!read_stat(fields))
        return;
    /* Rounded, because the two clocks are read a moment apart, and a start time that wavers between
     * scrapes looks like a restart. */
    double boot_s = round((double)(unix_ns() - clock_read_ns(CLOCK_BOOTTIME)) / NS_PER_S);
    metrics_put(metrics, METRIC_GAUGE, "process_start_time_seconds",
                "The Unix time at which the process started.",
                boot_s + fields[STAT_START_TICKS] / (double)sysconf(_SC_CLK_TCK));
    metrics_put(metrics, METRIC_GAUGE, "process_resident_memory_bytes", "Resident memory.",
                fields[STAT_RESIDENT_PAGES] * (double)sysconf(_SC_PAGESIZE));
    metrics_put(metrics, METRIC_GAUGE, "process_threads", "Threads.", fields[STAT_THREADS]);
}

static void write_descriptors(struct metrics *metrics)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        metrics_put(metrics, METRIC_GAUGE, "process_max_fds", "The limit on file descriptors.",
                    (double)limit.rlim_cur);
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    int count = -1; /* leaves out the descriptor of this listing */
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    metrics_put(metrics, METRIC_GAUGE, "process_open_fds", "Open file descriptors.", count);
}

/* Uses the names of Prometheus' own client libraries. Leaves out what /proc cannot tell, as when
 * descriptors have run out. */
static void write_process(struct metrics *metrics)
{
    metrics_put(metrics, METRIC_COUNTER, "process_cpu_seconds_total",
                "Processor time, user and system.",
                (double)clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_S);
    write_stat(metrics);
    write_descriptors(metrics);
}

void metrics_answer(const struct service *service, const struct request *request,
                    struct response *response)
{
    (void)request;
    struct metrics metrics;
    if (metrics_open(&metrics)) {
        struct hub_status status = hub_status(service->hub);
        write_compute(&metrics, service, &status);
        write_recovery(&metrics, service);
        write_analyses(&metrics, &status);
        write_clients(&metrics, &status);
        write_source_states(&metrics, service);
        write_source_counters(&metrics, service);
        monitor_write_metrics(service->monitor, &metrics);
        archive_write_metrics(service->archive, &metrics);
        publishers_write_metrics(service->publishers, &metrics);
        write_jobs(&metrics, service);
        write_spools(&metrics, service);
        write_responses(&metrics, service->responses);
        write_process(&metrics);
        metrics_close(&metrics);
    }
    response_set_text(response, HTTP_OK, METRICS_CONTENT_TYPE, metrics.text, metrics.length);
}
