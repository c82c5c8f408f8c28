#include "net/status.h"

#include "base/json.h"

void status_answer_health(const struct service *service, const struct request *request,
                          struct response *response)
{
    (void)request;
    if (hub_status(service->hub).can_analyse) {
        response_set_json(response, HTTP_STATUS_OK, json_pack("{ss}", "status", "ok"));
        return;
    }
    response_add_header(response, "retry-after:", "5");
    response_refuse(
        response, HTTP_STATUS_SERVICE_UNAVAILABLE,
        "the compute device has failed or hangs, so nothing can be analysed; see the log");
}

static json_t *describe_compute(const struct hub_status *status)
{
    const spectrad_device_info *device = status->device;
    return json_pack("{ss so sb sI sI}", "backend", spectrad_backend_name(device->backend),
                     "device", json_from_text(device->name), "software", device->software, "frames",
                     (json_int_t)status->stats->transforms, "submissions",
                     (json_int_t)status->stats->submissions);
}

static json_t *describe_history(const struct source *source, const struct source_status *status)
{
    if (status->samples == 0)
        return json_null();
    return json_pack("{so sI sf sf}", "seconds",
                     json_from_number((double)status->history_samples / status->format.rate_hz),
                     "oldest_sample", (json_int_t)status->oldest_sample, "oldest_time",
                     source_time(source, status->oldest_sample), "now",
                     source_time(source, status->samples));
}

static json_t *describe_source(const struct source *source)
{
    struct source_status status = source_status(source);
    json_t *rate = status.has_format ? json_from_number(status.format.rate_hz) : json_null();
    json_t *channels = status.has_format ? json_integer(status.format.channels) : json_null();
    return json_pack("{so so ss so so sI sI sI so}", "name", json_from_text(source_name(source)),
                     "input", json_from_text(status.input), "state",
                     source_state_name(status.state), "rate", rate, "channels", channels, "samples",
                     (json_int_t)status.samples, "overruns", (json_int_t)status.overruns,
                     "invalid_samples", (json_int_t)status.invalid_samples, "history",
                     describe_history(source, &status));
}

static json_t *describe_sources(const struct service *service)
{
    json_t *list = json_array();
    for (size_t i = 0; i < service->settings->source_count; i++) {
        if (json_array_append_new(list, describe_source(service->sources[i])) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

void status_answer(const struct service *service, const struct request *request,
                   struct response *response)
{
    (void)request;
    struct hub_status status = hub_status(service->hub);
    response_set_json(response, HTTP_STATUS_OK,
                      json_pack("{ss so so sI sI}", "version", SPECTRAD_VERSION, "compute",
                                describe_compute(&status), "sources", describe_sources(service),
                                "clients", (json_int_t)status.clients, "analyses",
                                (json_int_t)status.analyses));
}
