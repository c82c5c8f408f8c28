/* From named options and a signal to the parameters of an analysis. */
#include "base/analysis_options.h"

#include "base/analysis_table.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/macros.h"
#include "base/text.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* Whole numbers up to this are exact in a double, and so in every client's JSON. */
#define LONGEST_STEP_SAMPLES 0x1p53
/* A narrower range would magnify the rounding of single precision to whole steps of u8. */
#define NARROWEST_RANGE_DB 0.001

/* In `spec`, a rate or a count of zero is not known yet, nor is a size that depends on one. */
struct resolver {
    const struct analysis_options *configured, *asked;
    struct analysis_values values;
    struct analysis_spec *spec;
    struct analysis_conflict conflict;
    spectrad_error *error;
};

__attribute__((format(printf, 4, 5))) static bool
refuse(struct resolver *resolver, const char *name, const char *other_name, const char *format, ...)
{
    char message[sizeof resolver->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    resolver->conflict = (struct analysis_conflict){{name, other_name}};
    return fail(resolver->error, SPECTRAD_ERROR_INVALID, "%s", message);
}

static bool was_asked(const struct resolver *resolver, const char *name)
{
    return analysis_options_get(resolver->asked, name) != NULL;
}

static const char *named_text(const struct resolver *resolver, const char *name)
{
    return analysis_options_get(was_asked(resolver, name) ? resolver->asked : resolver->configured,
                                name);
}

static bool parse_values(struct resolver *resolver)
{
    for (size_t i = 0; i < analysis_table.count; i++) {
        const struct option_row *row = &analysis_table.rows[i];
        if (!option_parse(row, named_text(resolver, row->name), NULL, &resolver->values,
                          resolver->error))
            return false;
    }
    return true;
}

static bool can_resolve(struct sample_length length, const struct analysis_spec *spec)
{
    if (length.form == LENGTH_DURATION)
        return spec->signal.rate_hz > 0;
    return length.form == LENGTH_SAMPLES || spec->stft.window_size > 0;
}

static bool resolve_window(struct resolver *resolver)
{
    const struct analysis_values *values = &resolver->values;
    struct analysis_spec *spec = resolver->spec;
    spec->stft.window = values->window.shape;
    spec->stft.window_parameter = values->window.parameter;
    if (!can_resolve(values->window_size, spec))
        return true;
    double size = sample_length_resolve(values->window_size, spec->signal.rate_hz, 0);
    if (size < 2 || size > SPECTRAD_MAX_FFT_SIZE)
        return refuse(resolver, "window_size", NULL,
                      "window_size must be 2 to %d samples, but %s at %.10g Hz is %.10g",
                      SPECTRAD_MAX_FFT_SIZE, quantity_format(values->window_size.quantity).text,
                      spec->signal.rate_hz, size);
    spec->stft.window_size = (uint32_t)size;
    return true;
}

static bool resolve_fft_size(struct resolver *resolver)
{
    spectrad_stft_params *stft = &resolver->spec->stft;
    uint32_t named = (uint32_t)resolver->values.fft_size;
    /* A client that asks for a long window should not have to know the configured padding. */
    bool may_grow = was_asked(resolver, "window_size") && !was_asked(resolver, "fft_size");
    if (named > 0 && named < stft->window_size && !may_grow)
        return refuse(resolver, "fft_size", "window_size",
                      "fft_size must be from window_size (%u) to %d, not %u", stft->window_size,
                      SPECTRAD_MAX_FFT_SIZE, named);
    stft->fft_size = MAX(named, stft->window_size);
    resolver->spec->bins = stft->fft_size / 2 + 1;
    return true;
}

static bool resolve_hop(struct resolver *resolver)
{
    struct analysis_spec *spec = resolver->spec;
    struct sample_length hop = resolver->values.hop;
    if (!can_resolve(hop, spec))
        return true;
    double samples = sample_length_resolve(hop, spec->signal.rate_hz, spec->stft.window_size);
    double longest = option_find(&analysis_table, "hop")->maximum;
    if (samples > longest)
        return refuse(resolver, "hop", NULL, "hop must be at most %.0f samples, but %s is %.10g",
                      longest, quantity_format(hop.quantity).text, samples);
    spec->stft.hop_samples = (uint64_t)fmax(samples, 1);
    return true;
}

/* Whether the choice gives the input's channels as they are. */
static bool selects_all(const struct channel_choice *choice, uint32_t channels)
{
    if (choice->select != SPECTRAD_SELECT_LIST)
        return choice->select == SPECTRAD_SELECT_ALL || channels == 1;
    for (uint32_t i = 0; i < choice->list_length; i++)
        if (choice->list[i] != i)
            return false;
    return choice->list_length == channels;
}

static bool resolve_channels(struct resolver *resolver)
{
    struct analysis_spec *spec = resolver->spec;
    struct channel_choice *choice = &resolver->values.select;
    uint32_t available = spec->signal.channels;
    uint32_t needed = choice->select == SPECTRAD_SELECT_SIDE ? 2 : 1;
    for (uint32_t i = 0; i < choice->list_length; i++)
        needed = MAX(needed, choice->list[i] + 1);
    if (available > 0 && needed > available)
        return refuse(resolver, "select", NULL,
                      "select=%s needs %u channels, but the source has only %u",
                      text_excerpt(choice->text).text, needed, available);

    /* The simplest form, so that clients who spell one choice differently share an analysis. */
    spec->stft.select = selects_all(choice, available) ? SPECTRAD_SELECT_ALL : choice->select;
    spec->channels = spec->stft.select == SPECTRAD_SELECT_ALL ? available : 1;
    if (spec->stft.select == SPECTRAD_SELECT_LIST) {
        spec->channels = spec->stft.channel_list_length = choice->list_length;
        spec->stft.channel_list = choice->list;
        choice->list = NULL;
    }
    spec->select_text = choice->text;
    choice->text = NULL;
    return true;
}

static bool resolve_merging(struct resolver *resolver)
{
    const struct analysis_values *values = &resolver->values;
    struct analysis_spec *spec = resolver->spec;
    bool is_complex = values->unit == SPECTRAD_UNIT_COMPLEX;
    if (is_complex && values->fps > 0 && was_asked(resolver, "fps"))
        return refuse(resolver, "fps", "unit",
                      "fps must be 0 with unit=complex, whose frames cannot be merged; "
                      "a longer hop gives fewer frames");
    spec->fps = is_complex ? 0 : values->fps;
    spec->stft.merge = values->unit == SPECTRAD_UNIT_PSD ? SPECTRAD_MERGE_MEAN : SPECTRAD_MERGE_MAX;
    if (named_text(resolver, "merge"))
        spec->stft.merge = values->merge;

    double hop = (double)spec->stft.hop_samples, group = 1;
    if (spec->fps > 0 && hop > 0)
        group = fmax(round_up_whole(spec->signal.rate_hz / (hop * spec->fps)), 1);
    if (group * hop > LONGEST_STEP_SAMPLES)
        return refuse(resolver, "fps", NULL, "fps must be 0 or at least %.1g at this rate, not %g",
                      2 * spec->signal.rate_hz / LONGEST_STEP_SAMPLES, spec->fps);
    spec->stft.group_frames = (uint64_t)group;
    spec->step_samples = spec->stft.group_frames * spec->stft.hop_samples;
    return true;
}

static bool resolve_encoding(struct resolver *resolver)
{
    const struct analysis_values *values = &resolver->values;
    struct analysis_spec *spec = resolver->spec;
    bool is_u8 = values->encoding == STREAM_ENCODING_U8;
    if (is_u8 && values->unit != SPECTRAD_UNIT_DBFS && values->unit != SPECTRAD_UNIT_PSD)
        return refuse(resolver, "encoding", "unit",
                      "encoding=u8 needs a unit in dB (dbfs or psd); with unit=%s, "
                      "use encoding=f32 or json",
                      unit_names[values->unit]);
    if (values->ceiling_db - values->floor_db < NARROWEST_RANGE_DB)
        return refuse(resolver, "floor", "ceiling",
                      "floor (%.10g) must be below ceiling (%.10g), by at least %g dB",
                      values->floor_db, values->ceiling_db, NARROWEST_RANGE_DB);
    spec->stft.unit = values->unit;
    spec->stft.encoding = is_u8 ? SPECTRAD_ENCODING_U8 : SPECTRAD_ENCODING_F32;
    spec->stft.floor_db = values->floor_db;
    spec->stft.ceiling_db = values->ceiling_db;
    spec->encoding = values->encoding;
    spec->backlog_ns = values->backlog_ns;
    return true;
}

static bool resolve(struct resolver *resolver, const struct signal_format *signal)
{
    *resolver->spec = (struct analysis_spec){
        .signal = *signal,
        .stft.size = sizeof(spectrad_stft_params),
        .stft.rate_hz = signal->rate_hz,
        .stft.sample_format = signal->sample_format,
        .stft.channel_count = signal->channels,
        .stft.expected_frames = 1,
    };
    bool is_valid = parse_values(resolver) && resolve_window(resolver) &&
                    resolve_fft_size(resolver) && resolve_hop(resolver) &&
                    resolve_channels(resolver) && resolve_merging(resolver) &&
                    resolve_encoding(resolver);
    option_table_clear(&analysis_table, &resolver->values);
    if (!is_valid)
        analysis_spec_clear(resolver->spec);
    return is_valid;
}

bool analysis_spec_resolve(struct analysis_spec *spec, const struct analysis_options *configured,
                           const struct analysis_options *asked, const struct signal_format *signal,
                           spectrad_error *error)
{
    struct resolver resolver = {configured, asked, .spec = spec, .error = error};
    return resolve(&resolver, signal);
}

void analysis_spec_clear(struct analysis_spec *spec)
{
    free((void *)spec->stft.channel_list);
    free(spec->select_text);
    *spec = (struct analysis_spec){0};
}

bool analysis_options_check(const struct analysis_options *configured,
                            const struct analysis_options *asked, spectrad_error *error)
{
    struct analysis_spec spec;
    struct signal_format unknown = {0};
    bool is_valid = analysis_spec_resolve(&spec, configured, asked, &unknown, error);
    analysis_spec_clear(&spec);
    return is_valid;
}

bool analysis_options_check_signal(const struct analysis_options *configured,
                                   const struct signal_format *signal,
                                   struct analysis_conflict *conflict, spectrad_error *error)
{
    struct analysis_spec spec;
    struct resolver resolver = {configured, .spec = &spec, .error = error};
    bool is_valid = resolve(&resolver, signal);
    analysis_spec_clear(&spec);
    *conflict = resolver.conflict;
    return is_valid;
}

static bool same_input(const spectrad_stft_params *a, const spectrad_stft_params *b)
{
    size_t list_bytes = a->channel_list_length * sizeof *a->channel_list;
    return a->rate_hz == b->rate_hz && a->sample_format == b->sample_format &&
           a->channel_count == b->channel_count && a->select == b->select &&
           a->channel_list_length == b->channel_list_length &&
           (list_bytes == 0 || memcmp(a->channel_list, b->channel_list, list_bytes) == 0);
}

static bool same_transform(const spectrad_stft_params *a, const spectrad_stft_params *b)
{
    return a->window == b->window && a->window_parameter == b->window_parameter &&
           a->window_size == b->window_size && a->hop_samples == b->hop_samples &&
           a->fft_size == b->fft_size;
}

static bool same_output(const spectrad_stft_params *a, const spectrad_stft_params *b)
{
    bool same_range = a->floor_db == b->floor_db && a->ceiling_db == b->ceiling_db;
    return a->unit == b->unit && a->group_frames == b->group_frames &&
           (a->group_frames == 1 || a->merge == b->merge) && a->encoding == b->encoding &&
           (a->encoding != SPECTRAD_ENCODING_U8 || same_range);
}

bool analysis_spec_same_work(const struct analysis_spec *a, const struct analysis_spec *b)
{
    return same_input(&a->stft, &b->stft) && same_transform(&a->stft, &b->stft) &&
           same_output(&a->stft, &b->stft);
}

double analysis_spec_cost(const struct analysis_spec *spec)
{
    double frames_per_second = spec->signal.rate_hz / (double)spec->stft.hop_samples;
    return spec->channels * frames_per_second * spec->stft.fft_size * log2(spec->stft.fft_size);
}

bool analysis_spec_describe(const struct analysis_spec *spec, json_t *object)
{
    const spectrad_stft_params *stft = &spec->stft;
    struct number_text window =
        window_format((struct window_choice){stft->window, stft->window_parameter});
    /* Clients can rely on every member of the protocol, so those that no option sets are neutral.
     */
    const struct {
        const char *name, *text; /* with no text, the number holds */
        double number;
    } members[] = {
        {"rate", .number = spec->signal.rate_hz},
        {"channels", .number = spec->channels},
        {"bins", .number = spec->bins},
        {"first_bin", .number = 0},
        {"step", .number = (double)spec->step_samples},
        {"window", .text = window.text},
        {"window_size", .number = stft->window_size},
        {"hop", .number = (double)stft->hop_samples},
        {"fft_size", .number = stft->fft_size},
        {"select", .text = spec->select_text},
        {"unit", .text = unit_names[stft->unit]},
        {"weighting", .text = "z"},
        {"offset", .number = 0},
        {"average", .number = 0},
        {"fps", .number = spec->fps},
        {"merge", .text = merge_names[stft->merge]},
        {"scale", .text = "bins"},
        {"bands", .number = 512},
        {"fmin", .number = 0},
        {"fmax", .number = spec->signal.rate_hz / 2},
        {"encoding", .text = encoding_names[spec->encoding]},
        {"backlog", .number = (double)spec->backlog_ns / (double)NS_PER_S},
        {"floor", .number = stft->floor_db},
        {"ceiling", .number = stft->ceiling_db},
    };
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        json_t *value =
            members[i].text ? json_from_text(members[i].text) : json_from_number(members[i].number);
        if (json_object_set_new(object, members[i].name, value) != 0)
            return false;
    }
    return true;
}
