/* One PortAudio stream, in the capture helper. Its callback only copies into a ring. */
#pragma once

#include "audio/inputs/capture.h"

#include <portaudio.h>

struct capture_stream;

/* Zeros in `format` become the device's own. */
struct capture_stream *capture_stream_open(PaDeviceIndex device, struct signal_format *format,
                                           spectrad_error *error);

/* May hang, if the device is frozen or unplugged. */
void capture_stream_close(struct capture_stream **handle);

/* Writes the samples that come from now on to `fd`, until some are lost (then true, and it may be
 * called again to go on) or the stream has finished. */
bool capture_stream_deliver(struct capture_stream *stream, int fd);
