/* Resolves options against a signal, step by step in resolve(), and fits the window afterwards. */
#include "analysis/spec.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/macros.h"
#include "base/text.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

/* Whole numbers up to this are exact in a double, and so in every client's JSON. */
#define LONGEST_STEP_SAMPLES 0x1p53
/* A narrower range would magnify the rounding of single precision to whole steps of u8. */
#define NARROWEST_RANGE_DB 0.001
#define DEFAULT_FLOOR_DB (-120.0)
/* Below the finest bin of the slowest source. It also bounds the number of octave bands. */
#define LOWEST_FMIN_HZ 1e-7
/* The relative error of a frequency that was printed with the 15 digits of a `format` message. */
#define ECHO_SLACK 1e-14
/* An octave band narrower than so many bins holds too little of a tone's main lobe. */
#define RESOLVED_BINS 4
/* The Hann window spreads a constant over bins 0 and 1 and no others, so a total starts above. */
#define DC_BINS 1.5
/* A total that keeps its hop still has no more hops than this in a window, which bounds its cost.
 */
#define MOST_HOPS_IN_WINDOW 64

/* The state of one resolve(). Options are also checked before a source is open, when its rate or
 * its channel count is still 0. A size that depends on them then stays 0, and is not checked. */
struct resolver {
    struct analysis_options *values; /* every option; the spec takes over its lists and texts */
    uint32_t asked;                  /* the flags of those that the client named */
    struct analysis_spec *spec;
    struct analysis_conflict *conflict;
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
    *resolver->conflict = (struct analysis_conflict){{name, other_name}};
    return fail(resolver->error, SPECTRAD_ERROR_INVALID, "%s", message);
}

static bool was_asked(const struct resolver *resolver, uint32_t flags)
{
    return resolver->asked & flags;
}

/* Whether the client or the configuration names it. */
static bool was_named(const struct resolver *resolver, uint32_t flag)
{
    return resolver->values->named & flag;
}

/* Whether what a length depends on, the rate or the window's size, is known. */
static bool can_resolve(struct sample_length length, const struct analysis_spec *spec)
{
    if (length.form == LENGTH_DURATION)
        return spec->signal.rate_hz > 0;
    return length.form == LENGTH_SAMPLES || spec->stft.window_size > 0;
}

static bool resolve_window(struct resolver *resolver)
{
    const struct analysis_options *values = resolver->values;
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
    spec->stft.window_size = spec->fit.usual_size = (uint32_t)size;
    spec->fit.is_fixed = was_asked(resolver, NAMED_WINDOW_SIZE);
    return true;
}

static bool resolve_fft_size(struct resolver *resolver)
{
    spectrad_stft_params *stft = &resolver->spec->stft;
    uint32_t named = (uint32_t)resolver->values->fft_size;
    /* A client that asks for a long window should not have to know the configured padding. */
    bool may_grow = was_asked(resolver, NAMED_WINDOW_SIZE) && !was_asked(resolver, NAMED_FFT_SIZE);
    if (named > 0 && named < stft->window_size && !may_grow)
        return refuse(resolver, "fft_size", "window_size",
                      "fft_size must be from window_size (%u) to %d, not %u", stft->window_size,
                      SPECTRAD_MAX_FFT_SIZE, named);
    resolver->spec->fit.least_fft_size = named;
    stft->fft_size = MAX(named, stft->window_size);
    return true;
}

static bool resolve_hop(struct resolver *resolver)
{
    struct analysis_spec *spec = resolver->spec;
    struct sample_length hop = resolver->values->hop;
    if (!can_resolve(hop, spec))
        return true;
    double samples = sample_length_resolve(hop, spec->signal.rate_hz, spec->stft.window_size);
    double longest = option_find(&analysis_option_table, "hop")->maximum;
    if (samples > longest)
        return refuse(resolver, "hop", NULL, "hop must be at most %.0f samples, but %s is %.10g",
                      longest, quantity_format(hop.quantity).text, samples);
    spec->stft.hop_samples = (uint64_t)fmax(samples, 1);
    spec->fit.hop_share = hop.form == LENGTH_SHARE ? quantity_value(hop.quantity) / 100 : 0;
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

static bool resolve_channel_names(struct resolver *resolver)
{
    struct analysis_spec *spec = resolver->spec;
    spec->channel_names = channel_names_ref(resolver->values->channel_names);
    uint32_t count = channel_names_count(spec->channel_names), available = spec->signal.channels;
    if (available > 0 && count > available)
        return refuse(resolver, "channel_names", NULL,
                      "channel_names has %u names, but the source has only %u channel%s", count,
                      available, available == 1 ? "" : "s");
    struct channel_choice *choice = &resolver->values->select;
    if (!choice->has_names ||
        channel_choice_look_up(choice, spec->channel_names,
                               option_find(&analysis_option_table, "select"), resolver->error))
        return true;
    *resolver->conflict = (struct analysis_conflict){{"select"}};
    return false;
}

static bool resolve_channels(struct resolver *resolver)
{
    struct analysis_spec *spec = resolver->spec;
    struct channel_choice *choice = &resolver->values->select;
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
    spec->layout.rows = spec->stft.select == SPECTRAD_SELECT_ALL ? available : 1;
    if (spec->stft.select == SPECTRAD_SELECT_LIST) {
        spec->layout.rows = spec->stft.channel_list_length = choice->list_length;
        spec->stft.channel_list = choice->list;
        choice->list = NULL;
    }
    spec->select_text = choice->text;
    choice->text = NULL;
    return true;
}

static bool resolve_calibration(struct resolver *resolver)
{
    struct analysis_options *values = resolver->values;
    struct analysis_spec *spec = resolver->spec;
    spec->calibration = values->calibration;
    spec->calibration_unit = values->calibration_unit;
    values->calibration = (struct calibration){0};
    values->calibration_unit = NULL;

    const double *levels_db = spec->calibration.levels_db;
    uint32_t count = spec->calibration.count, available = spec->signal.channels;
    if (count > 1 && available > 0 && count != available)
        return refuse(resolver, "calibration", NULL,
                      "calibration has %u numbers, but the input has %u channel%s; give one for "
                      "each, or one for all, with a point before any decimals",
                      count, available, available == 1 ? "" : "s");
    uint32_t mixed = spec->stft.select == SPECTRAD_SELECT_MIX    ? count
                     : spec->stft.select == SPECTRAD_SELECT_SIDE ? MIN(count, 2)
                                                                 : 0;
    for (uint32_t i = 1; i < mixed; i++)
        if (levels_db[i] != levels_db[0])
            return refuse(resolver, "select", "calibration",
                          "select=%s needs channels of one calibration, but channel 1 has %.10g dB "
                          "and channel %u has %.10g; select single channels, or give one number",
                          spec->select_text, levels_db[0], i + 1, levels_db[i]);
    return true;
}

/* Mel filters give power, and power goes only with them and with bins. Where `unit` and `scale`
 * disagree, the one that the client named prevails. */
static spectrad_unit settle_unit(const struct analysis_options *values, uint32_t asked)
{
    if (asked & NAMED_UNIT)
        return values->unit;
    if (scale_has_filters(values->scale.scale))
        return SPECTRAD_UNIT_POWER;
    bool gives_way = values->unit == SPECTRAD_UNIT_POWER && asked & NAMED_SCALE &&
                     values->scale.scale != SCALE_BINS;
    return gives_way ? SPECTRAD_UNIT_DBFS : values->unit;
}

spectrad_unit analysis_options_unit(const struct analysis_options *configured,
                                    const struct analysis_options *asked)
{
    struct analysis_options values = analysis_options_combine(configured, asked);
    return settle_unit(&values, asked ? asked->named : 0);
}

static bool resolve_power(struct resolver *resolver)
{
    struct analysis_options *values = resolver->values;
    values->unit = settle_unit(values, resolver->asked);
    bool is_power = values->unit == SPECTRAD_UNIT_POWER;
    if (values->scale.scale == SCALE_BINS || scale_has_filters(values->scale.scale) == is_power)
        return true;
    if (was_asked(resolver, NAMED_UNIT) && !was_asked(resolver, NAMED_SCALE)) {
        values->scale = (struct scale_choice){SCALE_BINS, 0};
        return true;
    }
    struct number_text scale = scale_format(values->scale.scale, values->scale.bands_per_octave);
    if (is_power)
        return refuse(resolver, "unit", "scale",
                      "unit=power needs scale=bins, mel:slaney or mel:htk; with scale=%s, use "
                      "unit=dbfs or amplitude",
                      scale.text);
    return refuse(resolver, "scale", "unit",
                  "scale=%s gives unit=power, not %s; leave unit out, or use scale=mel", scale.text,
                  unit_names[values->unit]);
}

/* unit=complex gives the transform itself, so the stages that follow it must be off. A client that
 * asks for one is refused; one that is only configured is switched off. */
static bool resolve_complex(struct resolver *resolver)
{
    struct analysis_options *values = resolver->values;
    resolver->spec->layout.components = values->unit == SPECTRAD_UNIT_COMPLEX ? 2 : 1;
    if (values->unit != SPECTRAD_UNIT_COMPLEX)
        return true;
    const struct {
        const char *name, *advice;
        uint32_t flag;
        bool is_on;
    } stages[] = {
        {"scale", "", NAMED_SCALE, values->scale.scale != SCALE_BINS},
        {"weighting", "", NAMED_WEIGHTING, values->weighting != WEIGHTING_Z},
        {"offset", "", NAMED_OFFSET, values->offset_db != 0},
        {"average", "", NAMED_AVERAGE, values->average_ns > 0},
        {"fps", "; a longer hop gives fewer frames", NAMED_FPS, values->fps > 0},
    };
    for (size_t i = 0; i < COUNT_OF(stages); i++)
        if (stages[i].is_on && was_asked(resolver, stages[i].flag))
            return refuse(resolver, stages[i].name, "unit",
                          "%s must be %s with unit=complex, which gives the transform as it is%s",
                          stages[i].name,
                          option_find(&analysis_option_table, stages[i].name)->default_text,
                          stages[i].advice);
    values->scale = (struct scale_choice){SCALE_BINS, 0};
    values->weighting = WEIGHTING_Z;
    values->offset_db = values->fps = 0;
    values->average_ns = 0;
    correction_unref(&values->correction);
    return true;
}

/* A configured reassignment gives way to a client that asks for a unit which it does not suit. */
static bool resolve_reassignment(struct resolver *resolver)
{
    const struct analysis_options *values = resolver->values;
    const spectrad_stft_params *stft = &resolver->spec->stft;
    bool suits = values->unit == SPECTRAD_UNIT_DBFS || values->unit == SPECTRAD_UNIT_AMPLITUDE;
    bool gives_way =
        !was_asked(resolver, NAMED_REASSIGN) && was_asked(resolver, NAMED_UNIT | NAMED_SCALE);
    if (!values->reassigns || (!suits && gives_way))
        return true;
    if (scale_has_filters(values->scale.scale))
        return refuse(resolver, "reassign", "scale",
                      "reassign=true does not go with the filters of scale=%s; use scale=mel",
                      scale_format(values->scale.scale, 0).text);
    if (!suits)
        return refuse(resolver, "reassign", "unit",
                      "reassign=true needs unit=dbfs or amplitude, not %s",
                      unit_names[values->unit]);
    if (stft->window_size > 0 && stft->fft_size > stft->window_size * SPECTRAD_MAX_REASSIGN_PADDING)
        return refuse(
            resolver, "fft_size", "reassign",
            "with reassign=true, fft_size must be at most %d times window_size (%u), not %u",
            SPECTRAD_MAX_REASSIGN_PADDING, stft->window_size, stft->fft_size);
    resolver->spec->reassigns = true;
    return true;
}

static void resolve_levels(struct resolver *resolver)
{
    const struct analysis_options *values = resolver->values;
    struct analysis_spec *spec = resolver->spec;
    spec->weighting = values->weighting;
    spec->offset_db = values->offset_db;
    spec->correction = correction_ref(values->correction);
    spec->average_ns = values->average_ns;
    if (spec->stft.hop_samples > 0)
        spec->stft.average_frames = (double)values->average_ns / (double)NS_PER_S *
                                    spec->signal.rate_hz / (double)spec->stft.hop_samples;
}

/* Whether the range is cut into `bands` parts, which are equally wide on the scale. */
static bool has_equal_bands(enum frequency_scale scale)
{
    return scale != SCALE_BINS && scale != SCALE_OCTAVE;
}

static bool check_scale(struct resolver *resolver)
{
    const struct analysis_options *values = resolver->values;
    if (values->scale.scale == SCALE_OCTAVE && values->unit == SPECTRAD_UNIT_PSD)
        return refuse(resolver, "scale", "unit",
                      "scale=octave:%u sums power, so it needs unit=dbfs or amplitude; for a "
                      "density, use scale=log",
                      values->scale.bands_per_octave);
    bool is_point = values->fmin_hz == values->fmax_hz && has_equal_bands(values->scale.scale);
    if (was_named(resolver, NAMED_FMAX) && (values->fmin_hz > values->fmax_hz || is_point))
        return refuse(resolver, "fmin", "fmax", "fmin (%.10g Hz) must be below fmax (%.10g Hz)",
                      values->fmin_hz, values->fmax_hz);
    return true;
}

/* A client may send back the rounded frequency of a `format` message. If that was the default, this
 * restores its exact value, so that the client still shares the analysis. */
static double snap(double hz, double default_hz)
{
    return fabs(hz - default_hz) <= ECHO_SLACK * default_hz ? default_hz : hz;
}

static bool resolve_range(struct resolver *resolver)
{
    const struct analysis_options *values = resolver->values;
    struct frequency_axis *axis = &resolver->spec->layout.axis;
    double highest_hz = resolver->spec->signal.rate_hz / 2;
    bool starts_at_first_bin = scale_is_logarithmic(axis->scale) && values->fmin_hz == 0;
    double bin_hz = resolver->spec->signal.rate_hz / resolver->spec->stft.fft_size;
    axis->fmin_hz = starts_at_first_bin ? bin_hz : snap(values->fmin_hz, bin_hz);
    axis->fmax_hz = highest_hz;
    /* A lower fmax would move every filter from where a model expects it. */
    double limit_hz = scale_has_filters(axis->scale) ? INFINITY : highest_hz;
    if (was_named(resolver, NAMED_FMAX))
        axis->fmax_hz = fmin(snap(values->fmax_hz, highest_hz), limit_hz);
    /* Bands narrower than this could not be told apart. */
    double least_ratio = has_equal_bands(axis->scale) ? 1 + 1e-9 : 1;
    if (axis->fmin_hz * least_ratio <= axis->fmax_hz)
        return true;
    return refuse(resolver, "fmin", "fmax", "fmin (%.10g Hz%s) must be below %s (%.10g Hz)",
                  axis->fmin_hz, starts_at_first_bin ? ", which is rate / fft_size" : "",
                  axis->fmax_hz == highest_hz ? "half the rate" : "fmax", axis->fmax_hz);
}

static bool check_value_count(struct resolver *resolver)
{
    const struct frequency_axis *axis = &resolver->spec->layout.axis;
    if (axis->count == 0 && axis->scale == SCALE_BINS)
        return refuse(resolver, "fmin", "fmax",
                      "no bin lies from fmin (%.10g Hz) to fmax (%.10g Hz), since bins are %.6g Hz "
                      "apart; widen the range or raise %s",
                      axis->fmin_hz, axis->fmax_hz, axis->bin_hz,
                      was_named(resolver, NAMED_FFT_SIZE) ? "fft_size" : "window_size");
    if (axis->count == 0)
        return refuse(resolver, "fmin", "fmax",
                      "no band of scale=octave:%u has its centre from fmin (%.10g Hz) to fmax "
                      "(%.10g Hz); widen the range",
                      axis->bands_per_octave, axis->fmin_hz, axis->fmax_hz);
    return true;
}

/* How many of the lowest octave bands are too narrow for a window. It is the window's size that
 * counts: appended zeros make more bins, but resolve nothing more. */
static uint32_t count_narrow(const struct analysis_spec *spec, uint32_t window_size)
{
    if (spec->layout.axis.scale != SCALE_OCTAVE)
        return 0;
    return frequency_axis_first_wide(&spec->layout.axis,
                                     RESOLVED_BINS * spec->signal.rate_hz / window_size);
}

/* How many of those have no value. Reassignment puts a tone into a band however narrow. */
static uint32_t count_unresolved(const struct analysis_spec *spec)
{
    return spec->reassigns ? 0 : count_narrow(spec, spec->stft.window_size);
}

/* Brings the layout up to date with the sizes of the window and the transform. */
static void lay_out_axis(struct analysis_spec *spec)
{
    struct frame_layout *layout = &spec->layout;
    frequency_axis_lay_out(&layout->axis, spec->signal.rate_hz, spec->stft.fft_size);
    layout->unresolved = MIN(count_unresolved(spec), layout->axis.count);
}

static bool resolve_axis(struct resolver *resolver)
{
    const struct analysis_options *values = resolver->values;
    struct analysis_spec *spec = resolver->spec;
    spec->bands = (uint32_t)values->bands;
    spec->layout.axis.scale = values->scale.scale;
    spec->layout.axis.bands_per_octave = values->scale.bands_per_octave;
    if (values->fmin_hz > 0 && values->fmin_hz < LOWEST_FMIN_HZ)
        return refuse(resolver, "fmin", NULL, "fmin must be 0 or at least %g Hz, not %g",
                      LOWEST_FMIN_HZ, values->fmin_hz);
    if (spec->signal.rate_hz == 0 || spec->stft.fft_size == 0)
        return true;
    spec->layout.axis.count = spec->bands;
    if (!resolve_range(resolver))
        return false;
    lay_out_axis(spec);
    if (spec->layout.axis.scale == SCALE_BINS) {
        spec->stft.first_bin = spec->layout.axis.first_bin;
        spec->stft.bin_count = spec->layout.axis.bin_count;
    }
    return check_value_count(resolver);
}

/* Sets how many windows merge into one frame. */
static void set_group(struct analysis_spec *spec, uint64_t windows)
{
    spec->stft.group_frames = windows;
    spec->step_samples = windows * spec->stft.hop_samples;
}

static bool resolve_merging(struct resolver *resolver)
{
    const struct analysis_options *values = resolver->values;
    struct analysis_spec *spec = resolver->spec;
    bool is_octave = spec->layout.axis.scale == SCALE_OCTAVE;
    spec->fps = values->fps;
    spec->stft.merge =
        values->unit == SPECTRAD_UNIT_PSD || is_octave ? SPECTRAD_MERGE_MEAN : SPECTRAD_MERGE_MAX;
    if (was_named(resolver, NAMED_MERGE))
        spec->stft.merge = values->merge;
    if (is_octave || spec->layout.axis.scale == SCALE_TOTAL)
        spec->stft.band_rule = SPECTRAD_BANDS_TOTAL;
    else if (scale_has_filters(spec->layout.axis.scale))
        spec->stft.band_rule = SPECTRAD_BANDS_WEIGHTED;
    else if (spec->layout.axis.scale != SCALE_BINS && spec->stft.merge == SPECTRAD_MERGE_MEAN)
        spec->stft.band_rule = SPECTRAD_BANDS_MEAN;

    double hop = (double)spec->stft.hop_samples, group = 1;
    if (spec->fps > 0 && hop > 0)
        group = fmax(round_up_whole(spec->signal.rate_hz / (hop * spec->fps)), 1);
    if (group * hop > LONGEST_STEP_SAMPLES)
        return refuse(resolver, "fps", NULL, "fps must be 0 or at least %.1g at this rate, not %g",
                      2 * spec->signal.rate_hz / LONGEST_STEP_SAMPLES, spec->fps);
    set_group(spec, (uint64_t)group);
    return true;
}

/* The default floor and ceiling suit dBFS. An offset or a calibration moves all the values, so it
 * moves that range with them. So does unit=power, in which a full-scale sine reaches up to the
 * square of half the window's size. */
static double range_shift_db(const struct resolver *resolver)
{
    const struct analysis_options *values = resolver->values;
    if (was_asked(resolver, NAMED_FLOOR | NAMED_CEILING) || values->floor_db != DEFAULT_FLOOR_DB ||
        values->ceiling_db != 0)
        return 0;
    if (values->unit == SPECTRAD_UNIT_POWER)
        return values->offset_db +
               10 * round(2 * log10(fmax(resolver->spec->stft.window_size / 2.0, 1)));
    return values->offset_db + calibration_largest_db(&resolver->spec->calibration);
}

static bool resolve_encoding(struct resolver *resolver)
{
    const struct analysis_options *values = resolver->values;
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
    spec->stft.floor_db = values->floor_db + range_shift_db(resolver);
    spec->stft.ceiling_db = values->ceiling_db + range_shift_db(resolver);
    spec->encoding = values->encoding;
    spec->layout.component_bytes = is_u8 ? 1 : sizeof(float);
    spec->backlog_ns = values->backlog_ns;
    return true;
}

static bool resolve(struct analysis_spec *spec, const struct analysis_options *configured,
                    const struct analysis_options *asked, const struct signal_format *signal,
                    struct analysis_conflict *conflict, spectrad_error *error)
{
    *spec = (struct analysis_spec){
        .signal = *signal,
        .stft.size = sizeof(spectrad_stft_params),
        .stft.rate_hz = signal->rate_hz,
        .stft.sample_format = signal->sample_format,
        .stft.channel_count = signal->channels,
        .stft.expected_frames = 1,
    };
    *conflict = (struct analysis_conflict){0};
    struct analysis_options combined = analysis_options_combine(configured, asked);
    CLEANUP(analysis_options_destroy)
    struct analysis_options *values = analysis_options_copy(&combined, error);
    struct resolver *resolver =
        &(struct resolver){values, asked ? asked->named : 0, spec, conflict, error};
    bool is_valid =
        values && resolve_window(resolver) && resolve_fft_size(resolver) && resolve_hop(resolver) &&
        resolve_channel_names(resolver) && resolve_channels(resolver) &&
        resolve_calibration(resolver) && resolve_power(resolver) && resolve_complex(resolver) &&
        resolve_reassignment(resolver) && check_scale(resolver) && resolve_axis(resolver) &&
        resolve_merging(resolver) && resolve_encoding(resolver);
    if (is_valid)
        resolve_levels(resolver);
    else
        analysis_spec_clear(spec);
    return is_valid;
}

bool analysis_spec_resolve(struct analysis_spec *spec, const struct analysis_options *configured,
                           const struct analysis_options *asked, const struct signal_format *signal,
                           spectrad_error *error)
{
    return resolve(spec, configured, asked, signal, &(struct analysis_conflict){0}, error);
}

void analysis_spec_clear(struct analysis_spec *spec)
{
    free((void *)spec->stft.channel_list);
    free(spec->select_text);
    free(spec->calibration.levels_db);
    free(spec->calibration_unit);
    channel_names_unref(&spec->channel_names);
    correction_unref(&spec->correction);
    *spec = (struct analysis_spec){0};
}

bool analysis_options_check(const struct analysis_options *configured,
                            const struct analysis_options *asked, spectrad_error *error)
{
    CLEANUP(analysis_spec_clear) struct analysis_spec spec = {0};
    return analysis_spec_resolve(&spec, configured, asked, &(struct signal_format){0}, error);
}

bool analysis_options_check_signal(const struct analysis_options *configured,
                                   const struct signal_format *signal,
                                   struct analysis_conflict *conflict, spectrad_error *error)
{
    CLEANUP(analysis_spec_clear) struct analysis_spec spec = {0};
    return resolve(&spec, configured, NULL, signal, conflict, error);
}

/* ---- Fitting the window to octave bands or to a short sound ---- */

double analysis_spec_resolved_hz(const struct analysis_spec *spec)
{
    return frequency_axis_centre_hz(&spec->layout.axis, count_unresolved(spec));
}

/* The power of two that resolves the lowest octave band, or the largest size there is. It is the
 * usual size if that is enough, on other scales, and if the request names a size. */
static uint32_t wanted_window(const struct analysis_spec *spec)
{
    const struct window_options *fit = &spec->fit;
    if (fit->is_fixed || count_narrow(spec, fit->usual_size) == 0)
        return fit->usual_size;
    uint32_t size = 2;
    while (size < SPECTRAD_MAX_FFT_SIZE && count_narrow(spec, size) > 0)
        size *= 2;
    return size;
}

static void set_window(struct analysis_spec *spec, uint32_t size)
{
    spec->stft.window_size = size;
    spec->stft.fft_size = MAX(size, spec->fit.least_fft_size);
    lay_out_axis(spec);
}

bool analysis_spec_grow_window(struct analysis_spec *spec, uint64_t longest)
{
    uint32_t size = wanted_window(spec), usual = spec->fit.usual_size;
    if (size == usual)
        return false;
    while (size > longest)
        size /= 2;
    set_window(spec, MAX(size, usual));
    return size > usual;
}

void analysis_spec_double_hop(struct analysis_spec *spec)
{
    spec->stft.hop_samples *= 2;
    spec->stft.average_frames /= 2;
    set_group(spec, divide_up(spec->stft.group_frames, 2));
}

void analysis_spec_set_single_frame(struct analysis_spec *spec, uint32_t length)
{
    set_window(spec, length);
    set_group(spec, 1);
}

/* ---- The total power of a range ---- */

/* How many bins of a window lie in the range and above DC. It can be negative. */
static double total_bins(const struct analysis_spec *spec, uint32_t window_size)
{
    double bin_hz = spec->signal.rate_hz / window_size;
    return spec->layout.axis.fmax_hz / bin_hz - fmax(spec->layout.axis.fmin_hz / bin_hz, DC_BINS);
}

/* Gives `options` the window and the hop for the range of `spec`, which has the usual window. */
static bool choose_total_window(struct analysis_options *options, const struct analysis_spec *spec,
                                bool keeps_hop, spectrad_error *error)
{
    uint32_t size = spec->stft.window_size;
    while (size < SPECTRAD_MAX_FFT_SIZE && total_bins(spec, size) < RESOLVED_BINS)
        size *= 2;
    if (total_bins(spec, size) < RESOLVED_BINS)
        return fail(
            error, SPECTRAD_ERROR_INVALID,
            "the range from fmin (%.10g Hz) to fmax (%.10g Hz) is too narrow for the longest "
            "window at this rate; widen it, or lower the source's rate",
            spec->layout.axis.fmin_hz, spec->layout.axis.fmax_hz);
    options->window_size = sample_length_of(size);
    options->named |= NAMED_WINDOW_SIZE;
    if (keeps_hop && !(options->named & NAMED_HOP)) {
        options->hop = sample_length_of(MAX(spec->stft.hop_samples, size / MOST_HOPS_IN_WINDOW));
        options->named |= NAMED_HOP;
    }
    return true;
}

static bool leave_out_dc(struct analysis_spec *spec, spectrad_error *error)
{
    struct frequency_axis *axis = &spec->layout.axis;
    axis->fmin_hz = fmax(axis->fmin_hz, DC_BINS * axis->bin_hz);
    lay_out_axis(spec);
    if (axis->fmin_hz < axis->fmax_hz)
        return true;
    return fail(error, SPECTRAD_ERROR_INVALID,
                "a window of %u samples cannot tell anything below %.6g Hz from DC, and fmax is "
                "%.10g Hz; lengthen window_size, or leave it out",
                spec->stft.window_size, axis->fmin_hz, axis->fmax_hz);
}

bool analysis_spec_resolve_total(struct analysis_spec *spec, const struct analysis_options *source,
                                 const struct analysis_options *asked,
                                 const struct signal_format *signal, bool keeps_hop,
                                 spectrad_error *error)
{
    struct analysis_options levels = *source, options = *asked;
    levels.named &= NAMED_OFFSET | NAMED_CALIBRATION | NAMED_CALIBRATION_UNIT;
    options.named = (asked->named & TOTAL_OPTIONS) | NAMED_SCALE | NAMED_BANDS;
    options.scale = (struct scale_choice){SCALE_TOTAL, 0};
    options.bands = 1;
    if (!analysis_spec_resolve(spec, &levels, &options, signal, error))
        return false;
    if (signal->rate_hz == 0)
        return true;

    bool is_valid = true;
    if (!spec->fit.is_fixed) {
        is_valid = choose_total_window(&options, spec, keeps_hop, error);
        analysis_spec_clear(spec);
        is_valid = is_valid && analysis_spec_resolve(spec, &levels, &options, signal, error);
    }
    if (is_valid && leave_out_dc(spec, error))
        return true;
    analysis_spec_clear(spec);
    return false;
}
