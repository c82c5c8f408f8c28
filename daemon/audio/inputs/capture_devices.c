#include "audio/inputs/capture_devices.h"

#include "base/clock.h"
#include "base/error.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* PortAudio 19.6 aborts the process on an ALSA configuration that names neither of these. The
 * functions are looked up at run time, because a PortAudio may be built without ALSA. */
static bool alsa_would_abort(void)
{
    int (*load)(void **) = dlsym(RTLD_DEFAULT, "snd_config_update_ref");
    int (*search)(void *, const char *, void **) = dlsym(RTLD_DEFAULT, "snd_config_search");
    void (*unref)(void *) = dlsym(RTLD_DEFAULT, "snd_config_unref");
    void *config, *found;
    if (!load || !search || !unref || load(&config) < 0)
        return false;
    bool has_neither =
        search(config, "pcm.default", &found) < 0 && search(config, "pcm.dmix", &found) < 0;
    unref(config);
    return has_neither;
}

bool capture_devices_scan(spectrad_error *error)
{
    if (alsa_would_abort())
        return fail(error, SPECTRAD_ERROR_SYSTEM,
                    "ALSA's configuration has no pcm.default, which PortAudio needs; define it, or "
                    "unset ALSA_CONFIG_PATH");
    PaError result = Pa_Initialize();
    return result == paNoError || fail(error, SPECTRAD_ERROR_SYSTEM, "PortAudio cannot start: %s",
                                       Pa_GetErrorText(result));
}

bool capture_devices_describe(PaDeviceIndex index, struct capture_device *device)
{
    const PaDeviceInfo *info = Pa_GetDeviceInfo(index);
    if (!info || info->maxInputChannels < 1)
        return false;
    *device = (struct capture_device){
        .name = info->name,
        .host_api = Pa_GetHostApiInfo(info->hostApi)->name,
        .channels = (uint32_t)info->maxInputChannels,
        .rate_hz = info->defaultSampleRate,
        .is_default = index == Pa_GetDefaultInputDevice(),
    };
    return true;
}

/* 0 for no match; higher is better. */
static int match_quality(const struct capture_device *device, const char *name)
{
    if (strcasecmp(name, "default") == 0)
        return device->is_default ? 2 : 1;
    if (strcasecmp(device->name, name) == 0)
        return 2;
    return strcasestr(device->name, name) ? 1 : 0;
}

PaDeviceIndex capture_devices_find(const char *name, spectrad_error *error)
{
    PaDeviceIndex best = paNoDevice;
    int best_quality = 0;
    char names[sizeof error->message] = "";
    for (PaDeviceIndex index = 0; index < Pa_GetDeviceCount(); index++) {
        struct capture_device device;
        if (!capture_devices_describe(index, &device))
            continue;
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s\"%s\"", used ? ", " : "", device.name);
        int quality = match_quality(&device, name);
        if (quality > best_quality) {
            best = index;
            best_quality = quality;
        }
    }
    if (!names[0])
        fail(error, SPECTRAD_ERROR_NOT_FOUND,
             "there is no capture device for device:%s, nor any other; connect one, check that "
             "this user may use it, or set input to demo",
             name);
    else if (best == paNoDevice)
        fail(error, SPECTRAD_ERROR_INVALID,
             "no capture device has \"%s\" in its name; spectrad devices lists these: %s", name,
             names);
    return best;
}

int64_t capture_devices_hardware_stamp(void)
{
    struct stat folder;
    if (stat("/dev/snd", &folder) != 0)
        return 0;
    return folder.st_mtim.tv_sec * NS_PER_S + folder.st_mtim.tv_nsec;
}
