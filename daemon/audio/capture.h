/* PortAudio, kept at arm's length. Its calls can hang on a frozen device, so one thread of its own
 * makes them all, and the functions here only leave requests for that thread. */
#pragma once

#include "audio/source.h"

/* The thread, and PortAudio with it, start when they are first needed. */
struct capture_host;

struct capture_host *capture_host_create(spectrad_error *error);
void capture_host_destroy(struct capture_host **handle); /* after its captures are released */

bool capture_host_list(struct capture_host *host, capture_device_visitor *visit, void *user,
                       spectrad_error *error);

/* Called on the audio thread with interleaved samples. */
typedef void capture_sink(void *user, const float *samples, uint64_t count, bool overran);

struct capture_params {
    const char *device; /* "default", or part of a name */
    double rate_hz;     /* 0: the device's own */
    uint32_t channels;  /* 0: the device's own, at most 2 */
    capture_sink *sink;
    void *user;
};

enum capture_state {
    CAPTURE_OPENING,
    CAPTURE_OPEN,
    CAPTURE_FAILED,     /* it could not be opened */
    CAPTURE_NO_DEVICES, /* likewise, and the machine has none at all */
    CAPTURE_FINISHED,   /* it was open, and has stopped by itself */
};

/* One attempt at one device. */
struct capture;

struct capture *capture_request(struct capture_host *host, const struct capture_params *params,
                                spectrad_error *error);

/* Once this returns, the sink is not running and is never called again. */
void capture_release(struct capture **handle);

enum capture_state capture_state(const struct capture *capture);
struct signal_format capture_format(const struct capture *capture); /* once it is open */
const spectrad_error *capture_error(const struct capture *capture); /* once it has failed */

/* When samples last came, on CLOCK_BOOTTIME; 0 if none have. */
int64_t capture_last_heard_ns(const struct capture *capture);

/* Samples go to the sink from now on; until now they were dropped. */
void capture_connect(struct capture *capture);
