/* PortAudio, kept at arm's length. It can hang on a frozen device or abort, and it sees a new
 * device only after a restart that ends all its streams. So each source has a helper process of its
 * own, which takes the device's name as its argument and writes float samples to its output. */
#pragma once

#include "audio/inputs/helper.h"
#include "audio/source.h"

enum capture_verb {
    CAPTURE_LIST,    /* answered by a DEVICE each, and then LISTED; or by NO_DEVICES */
    CAPTURE_OPEN,    /* answered by OPENED, FAILED or NO_DEVICES */
    CAPTURE_DELIVER, /* after OPENED: the samples from now on, until FINISHED */
};

struct capture_request {
    enum capture_verb verb;
    uint32_t channels; /* 0: the device's own, at most 2 */
    double rate_hz;    /* 0: the device's own */
};

enum capture_news {
    CAPTURE_OPENED,
    CAPTURE_FAILED,
    CAPTURE_NO_DEVICES, /* it failed, and the machine has none at all */
    CAPTURE_OVERRAN,
    CAPTURE_FINISHED, /* the stream has stopped by itself, and all its samples are written */
    CAPTURE_DEVICE,
    CAPTURE_LISTED,
    CAPTURE_DIED, /* not sent: the helper has gone */
};

struct capture_message {
    enum capture_news news;
    struct signal_format format; /* of OPENED and DEVICE */
    spectrad_error error;        /* of FAILED and NO_DEVICES */
    char name[256], host_api[64];
    bool is_default;
};

/* Starts the helper first, unless it runs already. */
bool capture_ask(struct helper *helper, const char *device, struct capture_request request,
                 spectrad_error *error);

/* False if there is no message yet. */
bool capture_receive(const struct helper *helper, struct capture_message *message);
