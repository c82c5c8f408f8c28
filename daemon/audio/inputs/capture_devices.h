/* PortAudio's list of capture devices. Only for the capture helper. */
#pragma once

#include "audio/source.h"

#include <portaudio.h>

/* Starts PortAudio, which reads the list then and never again. */
bool capture_devices_scan(spectrad_error *error);

/* False for a device that cannot capture. The names last until PortAudio is ended. */
bool capture_devices_describe(PaDeviceIndex index, struct capture_device *device);

/* "default", else a whole name, else part of one; in any letter case. */
PaDeviceIndex capture_devices_find(const char *name, spectrad_error *error);

/* Changes when a sound card is plugged in or out. */
int64_t capture_devices_hardware_stamp(void);
