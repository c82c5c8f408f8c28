#include "audio/inputs/capture_devices.h"

#include "base/error.h"
#include "base/macros.h"
#include "base/text.h"

#include <alsa/asoundlib.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- A device's format ---- */

#define DEFAULT_MAX_CHANNELS 2
#define USUAL_RATE_HZ 48000
#define RATE_TOLERANCE 0.01 /* PortAudio takes a rate this near for the one that was asked for */

PaStreamParameters capture_parameters(PaDeviceIndex device, uint32_t channels)
{
    int most = Pa_GetDeviceInfo(device)->maxInputChannels;
    return (PaStreamParameters){
        .device = device,
        .channelCount = channels != 0 ? (int)channels : MIN(most, DEFAULT_MAX_CHANNELS),
        .sampleFormat = paFloat32,
        .suggestedLatency = CAPTURE_BUFFER_S,
    };
}

/* PortAudio's default is the supported rate nearest to 44.1 kHz, not the device's own. Most cards
 * and sound servers run at 48 kHz, and would be resampled. */
double capture_usual_rate(PaDeviceIndex device, uint32_t channels)
{
    double default_hz = Pa_GetDeviceInfo(device)->defaultSampleRate;
    PaStreamParameters input = capture_parameters(device, channels);
    if (fabs(default_hz / USUAL_RATE_HZ - 1) <= RATE_TOLERANCE ||
        Pa_IsFormatSupported(&input, NULL, USUAL_RATE_HZ) == paInvalidSampleRate)
        return default_hz;
    return USUAL_RATE_HZ;
}

bool capture_fail_busy(spectrad_error *error, const char *device)
{
    return fail(error, SPECTRAD_ERROR_SYSTEM,
                "\"%s\" is busy; close the program that holds it, or if that is a sound server, "
                "capture through it with device:default, or for JACK device:system",
                device);
}

/* ---- ALSA's own list ---- */

enum alsa_kind {
    ALSA_CARD,
    ALSA_DEFINED,  /* "default", or a PCM that the configuration defines in full */
    ALSA_TEMPLATE, /* one of ALSA's many general names, such as "sysdefault" or "surround51" */
};

struct alsa_device {
    enum alsa_kind kind;
    char name[DEVICE_NAME_SIZE]; /* as PortAudio would name it */
    char pcm[DEVICE_ID_SIZE];    /* what ALSA opens it by; for a card, hw:CARD=ID,DEV=NUMBER */
    char port[DEVICE_ID_SIZE];
    char card_id[32];
    int card, number; /* as in hw:1,0 */
};

typedef void alsa_device_visitor(const struct alsa_device *device, void *user);

enum alsa_state { ALSA_ABSENT, ALSA_BUSY, ALSA_FREE };

struct alsa_probe {
    enum alsa_state state;
    int card, number; /* to which a free device leads; -1 if it is not known, or a sound server */
};

/* PortAudio 19.6 aborts the process unless the configuration has pcm.default or pcm.dmix. */
static bool alsa_suits_portaudio(void)
{
    snd_config_t *config, *found;
    if (snd_config_update_ref(&config) < 0)
        return true; /* PortAudio does without ALSA then */
    bool has_one = snd_config_search(config, "pcm.default", &found) >= 0 ||
                   snd_config_search(config, "pcm.dmix", &found) >= 0;
    snd_config_unref(config);
    return has_one;
}

/* PortAudio drops the first words of a PCM's name where the card's name has them too. */
static const char *shorten_pcm_name(const char *name, const char *card_name)
{
    while (*card_name) {
        size_t length = strcspn(card_name, " ");
        if (length == strcspn(name, " ") && strncmp(name, card_name, length) == 0)
            name += length + strspn(name + length, " ");
        card_name += length + strspn(card_name + length, " ");
    }
    if (strncmp(name, "- ", 2) == 0 || strncmp(name, ": ", 2) == 0)
        name += 2;
    return *name ? name : "-";
}

/* A USB card's long name ends like "at usb-0000:00:14.0-2, full speed". */
static void find_port(struct alsa_device *device, const char *long_name)
{
    const char *found = strstr(long_name, " at usb-");
    const char *port = found ? found + strlen(" at ") : "";
    snprintf(device->port, sizeof device->port, "%.*s", (int)strcspn(port, ", "), port);
}

static void list_card(snd_ctl_t *control, int card, alsa_device_visitor *visit, void *user)
{
    snd_ctl_card_info_t *info;
    snd_pcm_info_t *pcm;
    snd_ctl_card_info_alloca(&info);
    snd_pcm_info_alloca(&pcm);
    if (snd_ctl_card_info(control, info) < 0)
        return;
    const char *card_name = snd_ctl_card_info_get_name(info);
    struct alsa_device device = {.kind = ALSA_CARD, .card = card, .number = -1};
    snprintf(device.card_id, sizeof device.card_id, "%s", snd_ctl_card_info_get_id(info));
    find_port(&device, snd_ctl_card_info_get_longname(info));

    while (snd_ctl_pcm_next_device(control, &device.number) == 0 && device.number >= 0) {
        snd_pcm_info_set_device(pcm, (unsigned)device.number);
        snd_pcm_info_set_subdevice(pcm, 0);
        snd_pcm_info_set_stream(pcm, SND_PCM_STREAM_CAPTURE);
        if (snd_ctl_pcm_info(control, pcm) < 0)
            continue;
        snprintf(device.name, sizeof device.name, "%s: %s (hw:%d,%d)", card_name,
                 shorten_pcm_name(snd_pcm_info_get_name(pcm), card_name), card, device.number);
        snprintf(device.pcm, sizeof device.pcm, "hw:CARD=%s,DEV=%d", device.card_id, device.number);
        visit(&device, user);
    }
}

static void list_cards(alsa_device_visitor *visit, void *user)
{
    for (int card = -1; snd_card_next(&card) == 0 && card >= 0;) {
        char name[32];
        snprintf(name, sizeof name, "hw:%d", card);
        snd_ctl_t *control;
        if (snd_ctl_open(&control, name, 0) < 0)
            continue;
        list_card(control, card, visit, user);
        snd_ctl_close(control);
    }
}

static enum alsa_kind kind_of(const char *name, snd_config_t *definition)
{
    if (strcmp(name, "default") == 0)
        return ALSA_DEFINED;
    snd_config_t *arguments;
    bool is_template = snd_config_get_type(definition) != SND_CONFIG_TYPE_COMPOUND ||
                       snd_config_search(definition, "@args", &arguments) >= 0 ||
                       strcmp(name, "null") == 0;
    return is_template ? ALSA_TEMPLATE : ALSA_DEFINED;
}

static void list_definitions(snd_config_t *pcms, alsa_device_visitor *visit, void *user)
{
    for (snd_config_iterator_t each = snd_config_iterator_first(pcms);
         each != snd_config_iterator_end(pcms); each = snd_config_iterator_next(each)) {
        snd_config_t *definition = snd_config_iterator_entry(each);
        const char *name;
        if (snd_config_get_id(definition, &name) < 0)
            continue;
        struct alsa_device device = {.kind = kind_of(name, definition), .card = -1, .number = -1};
        snprintf(device.name, sizeof device.name, "%s", name);
        snprintf(device.pcm, sizeof device.pcm, "%s", name);
        visit(&device, user);
    }
}

/* Reads the cards and the configuration afresh, and opens no device. The cards come first. */
static void alsa_list(alsa_device_visitor *visit, void *user)
{
    /* What "default" means is settled as the configuration loads, by the cards and the sound
     * server that are there at that moment. */
    snd_config_update_free_global();
    list_cards(visit, user);
    snd_config_t *config, *pcms;
    if (snd_config_update_ref(&config) < 0)
        return;
    if (snd_config_search(config, "pcm", &pcms) >= 0 &&
        snd_config_get_type(pcms) == SND_CONFIG_TYPE_COMPOUND)
        list_definitions(pcms, visit, user);
    snd_config_unref(config);
}

/* Opens the device for a moment, which hangs if it is frozen. */
static struct alsa_probe alsa_probe(const char *pcm)
{
    snd_pcm_t *opened;
    int result = snd_pcm_open(&opened, pcm, SND_PCM_STREAM_CAPTURE, SND_PCM_NONBLOCK);
    if (result < 0)
        return (struct alsa_probe){result == -EBUSY ? ALSA_BUSY : ALSA_ABSENT, -1, -1};
    struct alsa_probe probe = {ALSA_FREE, -1, -1};
    snd_pcm_info_t *info;
    snd_pcm_info_alloca(&info);
    if (snd_pcm_info(opened, info) == 0 && snd_pcm_info_get_card(info) >= 0) {
        probe.card = snd_pcm_info_get_card(info);
        probe.number = (int)snd_pcm_info_get_device(info);
    }
    snd_pcm_close(opened);
    return probe;
}

/* ---- Joining it with PortAudio's ---- */

#define MOST_DEVICES 1024
#define REFRESH_EVERY_S 1
#define REFRESHES_PER_SCAN 30

struct listed_device {
    struct alsa_device alsa; /* of another host API, such as JACK: only `name` and `pcm` */
    bool is_alsa;
    PaDeviceIndex index; /* paNoDevice if PortAudio could not open it at its scan */
};

struct capture_devices {
    struct listed_device list[MOST_DEVICES];
    size_t count;
    bool has_scan, is_scan_stale;
    char cards[4096]; /* the cards at the last refresh, to notice a change */
};

struct capture_devices *capture_devices_create(void)
{
    return calloc(1, sizeof(struct capture_devices));
}

static void add_alsa_device(const struct alsa_device *alsa, void *user)
{
    struct capture_devices *devices = user;
    if (devices->count < MOST_DEVICES)
        devices->list[devices->count++] = (struct listed_device){*alsa, true, paNoDevice};
}

static bool is_card(const struct listed_device *device)
{
    return device->is_alsa && device->alsa.kind == ALSA_CARD;
}

static bool is_alsa_index(PaDeviceIndex index)
{
    return Pa_GetHostApiInfo(Pa_GetDeviceInfo(index)->hostApi)->type == paALSA;
}

static bool has_portaudio_name(const struct listed_device *device, const char *name)
{
    char numbers[32];
    snprintf(numbers, sizeof numbers, "hw:%d,%d)", device->alsa.card, device->alsa.number);
    return is_card(device) ? strstr(name, numbers) != NULL : strcmp(name, device->alsa.name) == 0;
}

static void add_portaudio_device(struct capture_devices *devices, PaDeviceIndex index)
{
    const PaDeviceInfo *info = Pa_GetDeviceInfo(index);
    if (info->maxInputChannels < 1)
        return;
    struct listed_device *device = devices->list, *end = devices->list + devices->count;
    while (device < end &&
           !(device->is_alsa && is_alsa_index(index) && has_portaudio_name(device, info->name)))
        device++;
    if (device == devices->list + MOST_DEVICES)
        return;
    if (device == end) {
        devices->count++;
        *device = (struct listed_device){.is_alsa = false};
        snprintf(device->alsa.pcm, sizeof device->alsa.pcm, "%s", info->name);
    }
    snprintf(device->alsa.name, sizeof device->alsa.name, "%s", info->name);
    device->index = index;
}

/* Makes the list from ALSA's devices as they are now, and from PortAudio's last scan unless the
 * cards have changed since. */
static void refresh_list(struct capture_devices *devices)
{
    devices->count = 0;
    alsa_list(add_alsa_device, devices);

    char cards[sizeof devices->cards] = "";
    for (size_t i = 0; i < devices->count && is_card(&devices->list[i]); i++)
        text_append(cards, sizeof cards, "%s%s", devices->list[i].alsa.name,
                    devices->list[i].alsa.pcm);
    devices->is_scan_stale |= strcmp(cards, devices->cards) != 0;
    memcpy(devices->cards, cards, sizeof cards);

    bool has_scan = devices->has_scan && !devices->is_scan_stale;
    for (PaDeviceIndex index = 0; has_scan && index < Pa_GetDeviceCount(); index++)
        add_portaudio_device(devices, index);
}

/* Restarts PortAudio, which reads its list of devices only as it starts. It then opens every
 * device, and so waits for any that is frozen. */
static bool scan(struct capture_devices *devices, spectrad_error *error)
{
    if (devices->has_scan)
        Pa_Terminate();
    devices->has_scan = false;
    refresh_list(devices);
    if (!alsa_suits_portaudio())
        return fail(error, SPECTRAD_ERROR_NOT_FOUND,
                    "ALSA's configuration has no pcm.default, which PortAudio needs; define it, or "
                    "unset ALSA_CONFIG_PATH");
    PaError result = Pa_Initialize();
    if (result != paNoError)
        return fail(error, SPECTRAD_ERROR_NOT_FOUND, "PortAudio cannot start: %s",
                    Pa_GetErrorText(result));
    devices->has_scan = true;
    devices->is_scan_stale = false;
    refresh_list(devices);
    return true;
}

/* Only a failure of another host API calls for a new scan: ALSA opens a device by its name each
 * time, whereas JACK's connection is made during the scan. */
void capture_devices_report_failure(struct capture_devices *devices, PaDeviceIndex index)
{
    devices->is_scan_stale |= !is_alsa_index(index);
}

/* ---- Matching a name ---- */

enum match { MATCH_NONE, MATCH_PART, MATCH_CARD_ID, MATCH_WHOLE, MATCH_PORT };

static bool is_card_spelling(const struct alsa_device *card, const char *name)
{
    char spellings[4][DEVICE_ID_SIZE];
    snprintf(spellings[0], DEVICE_ID_SIZE, "%s", card->card_id);
    snprintf(spellings[1], DEVICE_ID_SIZE, "hw:%s", card->card_id);
    snprintf(spellings[2], DEVICE_ID_SIZE, "hw:CARD=%s", card->card_id);
    snprintf(spellings[3], DEVICE_ID_SIZE, "hw:%s,%d", card->card_id, card->number);
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (text_same_word(spellings[i], name))
            return true;
    return false;
}

/* Most of ALSA's general names only repeat a card, so they count if PortAudio offers them. */
static bool is_offered(const struct listed_device *device)
{
    return device->index != paNoDevice || device->alsa.kind != ALSA_TEMPLATE;
}

static enum match match_name(const struct listed_device *device, const char *name)
{
    const struct alsa_device *alsa = &device->alsa;
    if (text_same_word(alsa->name, name) || text_same_word(alsa->pcm, name))
        return MATCH_WHOLE;
    if (text_same_word(name, "default")) /* if ALSA's default is absent, the first device */
        return is_offered(device) ? MATCH_PART : MATCH_NONE;
    if (*alsa->port && text_same_word(alsa->port, name))
        return MATCH_PORT;
    if (is_card(device) && is_card_spelling(alsa, name))
        return MATCH_CARD_ID;
    return is_offered(device) && strcasestr(alsa->name, name) ? MATCH_PART : MATCH_NONE;
}

/* A card that has come back under another number may no longer be what its PCM leads to. It is then
 * opened directly. */
static enum match match_identity(const struct listed_device *device,
                                 const struct capture_identity *identity)
{
    if (strcmp(device->alsa.pcm, identity->pcm) == 0)
        return MATCH_WHOLE;
    return strcmp(device->alsa.pcm, identity->card) == 0 ? MATCH_CARD_ID : MATCH_NONE;
}

struct pick {
    const struct listed_device *device; /* NULL if none matches */
    const struct listed_device *card;   /* to which it leads, if that is known */
    enum match match;
    bool is_busy;
};

/* False if the device is not there. */
static bool probe(const struct capture_devices *devices, struct pick *pick)
{
    if (!pick->device->is_alsa)
        return true;
    struct alsa_probe found = alsa_probe(pick->device->alsa.pcm);
    pick->is_busy = found.state == ALSA_BUSY;
    for (size_t i = 0; i < devices->count && is_card(&devices->list[i]); i++) {
        const struct listed_device *card = &devices->list[i];
        if (card == pick->device ||
            (card->alsa.card == found.card && card->alsa.number == found.number))
            pick->card = card;
    }
    return found.state != ALSA_ABSENT;
}

static bool is_card_known(const struct pick *pick)
{
    return pick->card || !pick->is_busy;
}

static const char *card_id(const struct pick *pick)
{
    return pick->card ? pick->card->alsa.pcm : "";
}

/* Whether the PCM now leads to another card than at first. "default" means whichever card has the
 * number 0, and also falls back to that card when the sound server is gone. */
static bool leads_elsewhere(const struct pick *pick, const struct capture_identity *identity)
{
    return identity->is_card_known && is_card_known(pick) &&
           strcmp(card_id(pick), identity->card) != 0;
}

/* Probes only the devices that match, the best first, so that a frozen one delays no other. */
static struct pick pick_best(const struct capture_devices *devices, const char *name,
                             const struct capture_identity *identity)
{
    for (enum match wanted = MATCH_PORT; wanted > MATCH_NONE; wanted--) {
        for (size_t i = 0; i < devices->count; i++) {
            const struct listed_device *device = &devices->list[i];
            struct pick pick = {
                .device = device,
                .match =
                    *identity->pcm ? match_identity(device, identity) : match_name(device, name),
            };
            if (pick.match == wanted && probe(devices, &pick) && !leads_elsewhere(&pick, identity))
                return pick;
        }
    }
    return (struct pick){0};
}

static struct pick pick_default(const struct capture_devices *devices)
{
    return pick_best(devices, "default", &(struct capture_identity){0});
}

/* ---- Choosing ---- */

static bool needs_scan(const struct pick *pick, const struct capture_identity *identity)
{
    if (!pick->device)
        return !identity->is_alsa; /* other host APIs' devices show only in a scan */
    return !pick->is_busy && pick->device->index == paNoDevice;
}

static void fail_absent(const struct capture_devices *devices, const char *name,
                        const struct capture_identity *identity, spectrad_error *error)
{
    char names[sizeof error->message] = "";
    for (size_t i = 0; i < devices->count; i++)
        if (is_card(&devices->list[i]) || devices->list[i].index != paNoDevice)
            text_append(names, sizeof names, "%s\"%s\"", *names ? ", " : "",
                        devices->list[i].alsa.name);
    if (*identity->pcm)
        fail(error, SPECTRAD_ERROR_SYSTEM,
             "\"%s\" is away, and no other device takes its place; bring it back, or name "
             "another in input",
             *identity->card ? identity->card : identity->pcm);
    else if (!*names || text_same_word(name, "default"))
        fail(error, SPECTRAD_ERROR_NOT_FOUND,
             "there is no capture device for device:%s, nor any other; connect one, check that "
             "this user may use it, or set input to demo",
             name);
    else
        fail(error, SPECTRAD_ERROR_INVALID,
             "no capture device has \"%s\" in its name; spectrad devices lists these: %s", name,
             names);
}

static void remember(struct capture_identity *identity, const struct pick *pick)
{
    if (pick->match == MATCH_PORT) /* a port is not pinned to an id, which equal cards can swap */
        return;
    if (!*identity->pcm) {
        memcpy(identity->pcm, pick->device->alsa.pcm, sizeof identity->pcm);
        identity->is_alsa = pick->device->is_alsa;
    }
    if (is_card_known(pick)) {
        snprintf(identity->card, sizeof identity->card, "%s", card_id(pick));
        identity->is_card_known = true;
    }
}

struct capture_choice capture_devices_choose(struct capture_devices *devices, const char *name,
                                             struct capture_identity *identity,
                                             spectrad_error *error)
{
    struct capture_choice choice = {.index = paNoDevice};
    struct pick pick = {0};
    if (devices->has_scan) {
        refresh_list(devices);
        pick = pick_best(devices, name, identity);
    }
    if (!devices->has_scan || needs_scan(&pick, identity)) {
        if (!scan(devices, error))
            return choice;
        pick = pick_best(devices, name, identity);
    }
    if (!pick.device) {
        fail_absent(devices, name, identity, error);
        return choice;
    }

    text_append(choice.name, sizeof choice.name, "%s", pick.device->alsa.name);
    if (pick.card && pick.card != pick.device)
        text_append(choice.name, sizeof choice.name, " on %s", pick.card->alsa.name);
    if (pick.is_busy)
        capture_fail_busy(error, choice.name);
    else if (pick.device->index == paNoDevice)
        fail(error, SPECTRAD_ERROR_SYSTEM,
             "PortAudio does not offer \"%s\" just now; if that lasts, name another device that "
             "spectrad devices lists",
             choice.name);
    else
        choice.index = pick.device->index;
    if (pick.is_busy || choice.index != paNoDevice)
        remember(identity, &pick);
    return choice;
}

/* A scan also opens every output, which keeps idle hardware awake. So it is made only when ALSA
 * shows a device, and now and then for those of other host APIs. */
void capture_devices_await_any(struct capture_devices *devices)
{
    for (unsigned refreshes = 1;; refreshes++) {
        sleep(REFRESH_EVERY_S);
        refresh_list(devices);
        if ((refreshes % REFRESHES_PER_SCAN == 0 || pick_default(devices).device) &&
            scan(devices, NULL) && pick_default(devices).device)
            return;
    }
}

static void describe(const struct listed_device *device, struct audio_device *description)
{
    snprintf(description->name, sizeof description->name, "%s", device->alsa.name);
    snprintf(description->host_api, sizeof description->host_api, "ALSA");
    if (is_card(device)) {
        memcpy(description->id, device->alsa.pcm, sizeof description->id);
        memcpy(description->port, device->alsa.port, sizeof description->port);
    }
    if (device->index == paNoDevice)
        return;
    const PaDeviceInfo *info = Pa_GetDeviceInfo(device->index);
    snprintf(description->host_api, sizeof description->host_api, "%s",
             Pa_GetHostApiInfo(info->hostApi)->name);
    description->channels = (uint32_t)info->maxInputChannels;
    description->rate_hz = capture_usual_rate(device->index, 0);
}

bool capture_devices_list(struct capture_devices *devices, audio_device_visitor *visit, void *user,
                          spectrad_error *error)
{
    if (!scan(devices, error))
        return false;
    const struct listed_device *default_device = pick_default(devices).device;
    for (size_t i = 0; i < devices->count; i++) {
        const struct listed_device *device = &devices->list[i];
        struct audio_device description = {.is_default = device == default_device};
        if (device->index == paNoDevice) {
            if (!is_offered(device) || alsa_probe(device->alsa.pcm).state != ALSA_BUSY)
                continue;
            description.is_busy = true;
        }
        describe(device, &description);
        visit(&description, user);
    }
    return true;
}
