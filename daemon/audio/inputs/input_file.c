/* file:PATH */
#include "audio/inputs/player.h"
#include "base/error.h"
#include "base/log.h"
#include "codec/sound/audio_reader.h"

struct file_input {
    struct source *source;
    struct audio_reader *reader;
    bool damage_logged;
};

static bool check_settings(const struct source_settings *settings, struct signal_format format,
                           spectrad_error *error)
{
    if (settings->rate_hz != 0 && settings->rate_hz != format.rate_hz)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "rate is set to %.10g, but %s plays at its own %.10g Hz; leave rate empty",
                    settings->rate_hz, settings->input.argument, format.rate_hz);
    if (settings->channels != 0 && settings->channels != format.channels)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "channels is set to %u, but %s has %u; leave channels empty, and choose among "
                    "them with select",
                    (unsigned)settings->channels, settings->input.argument, format.channels);
    return true;
}

static bool open_reader(struct file_input *input, spectrad_error *error)
{
    struct source *source = input->source;
    input->reader = audio_reader_open(source->settings.input.argument, error);
    if (!input->reader)
        return false;
    struct signal_format format = audio_reader_format(input->reader);
    if (!check_settings(&source->settings, format, error) ||
        !source_set_format(source, format, error)) {
        audio_reader_close(&input->reader);
        return false;
    }
    source_set_state(source, SOURCE_RUNNING);
    return true;
}

static bool file_open(struct source *source, void *state, spectrad_error *error)
{
    struct file_input *input = state;
    input->source = source;
    spectrad_error cause;
    if (open_reader(input, &cause))
        return true;
    if (cause.code != SPECTRAD_ERROR_NOT_FOUND)
        return fail(error, cause.code, "%s", cause.message);
    source_complain(source, &cause);
    return true;
}

/* Damage counts as the file's end, so that what comes before it still plays. */
static uint64_t read_samples(void *user, struct ring_span room)
{
    struct file_input *input = user;
    spectrad_error error;
    uint64_t count;
    if (!audio_reader_read(input->reader, room.bytes, room.count, &count, &error) &&
        !input->damage_logged) {
        log_warning("source %s: %s", source_name(input->source), error.message);
        input->damage_logged = true;
    }
    return count;
}

static bool rewind_file(void *user)
{
    struct file_input *input = user;
    spectrad_error error;
    if (audio_reader_rewind(input->reader, &error))
        return true;
    log_warning("source %s: %s", source_name(input->source), error.message);
    return false;
}

static void file_run(struct source *source, void *state)
{
    struct file_input *input = state;
    while (!input->reader) {
        source_wait(source, -1, INPUT_RETRY_NS);
        if (source->stopping)
            return;
        spectrad_error cause;
        if (!open_reader(input, &cause))
            source_complain(source, &cause);
    }
    play_track(source, &(struct track){.read = read_samples,
                                       .rewind = source->settings.loop ? rewind_file : NULL,
                                       .user = input});
    if (!source->stopping && ring_end(source->ring) == 0)
        log_warning("source %s: %s holds no samples", source_name(source),
                    source->settings.input.argument);
}

static void file_close(struct source *source, void *state)
{
    (void)source;
    struct file_input *input = state;
    audio_reader_close(&input->reader);
}

const struct input_driver file_driver = {
    .state_bytes = sizeof(struct file_input),
    .open = file_open,
    .run = file_run,
    .close = file_close,
};
