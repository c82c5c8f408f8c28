/* The `format` message, which tells a client every option of its analysis as it takes effect. */
#include "analysis/spec.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/macros.h"
#include "base/text.h"

#include <string.h>

static json_t *list_of(const struct frequency_axis *axis,
                       double (*hz_of)(const struct frequency_axis *axis, uint32_t index))
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < axis->count; i++) {
        if (json_array_append_new(list, json_from_number(hz_of(axis, i))) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

static bool add(json_t *object, const char *name, json_t *value)
{
    return json_object_set_new(object, name, value) == 0;
}

/* With bands, the message lists their frequencies in place of `first_bin`. */
static bool describe_bands(const struct analysis_spec *spec, json_t *object)
{
    const struct frequency_axis *axis = &spec->layout.axis;
    if (axis->scale == SCALE_BINS)
        return true;
    json_object_del(object, "first_bin");
    if (!add(object, "frequencies", list_of(axis, frequency_axis_centre_hz)))
        return false;
    if (axis->scale != SCALE_OCTAVE)
        return true;
    return add(object, "nominal", list_of(axis, frequency_axis_nominal_hz)) &&
           add(object, "resolved_from", json_from_number(analysis_spec_resolved_hz(spec)));
}

struct channel_name analysis_spec_channel_name(const struct analysis_spec *spec, uint32_t channel)
{
    if (spec->stft.select == SPECTRAD_SELECT_MIX)
        return (struct channel_name){"mix"};
    if (spec->stft.select == SPECTRAD_SELECT_SIDE)
        return (struct channel_name){"side"};
    return channel_names_get(spec->channel_names, analysis_spec_input_channel(spec, channel));
}

json_t *analysis_spec_channel_names_json(const struct analysis_spec *spec)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < spec->layout.rows; i++) {
        if (json_array_append_new(list, json_from_text(analysis_spec_channel_name(spec, i).text)) !=
            0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

const char *analysis_spec_level_unit(const struct analysis_spec *spec)
{
    return spec->calibration.count > 0 ? spec->calibration_unit : "dBFS";
}

static bool describe_options(const struct analysis_spec *spec, json_t *object)
{
    const spectrad_stft_params *stft = &spec->stft;
    struct number_text window =
        window_format((struct window_choice){stft->window, stft->window_parameter});
    struct number_text scale =
        scale_format(spec->layout.axis.scale, spec->layout.axis.bands_per_octave);
    const struct {
        const char *name, *text; /* if `text` is NULL, the value is `number` */
        double number;
    } members[] = {
        {"rate", .number = spec->signal.rate_hz},
        {"channels", .number = spec->layout.rows},
        {"bins", .number = spec->layout.axis.count},
        {"first_bin", .number = spec->layout.axis.first_bin},
        {"step", .number = (double)spec->step_samples},
        {"window", .text = window.text},
        {"window_size", .number = stft->window_size},
        {"hop", .number = (double)stft->hop_samples},
        {"fft_size", .number = stft->fft_size},
        {"select", .text = spec->select_text},
        {"unit", .text = unit_names[stft->unit]},
        {"weighting", .text = weighting_names[spec->weighting]},
        {"offset", .number = spec->offset_db},
        {"average", .number = (double)spec->average_ns / (double)NS_PER_S},
        {"fps", .number = spec->fps},
        {"merge", .text = merge_names[stft->merge]},
        {"scale", .text = scale.text},
        {"bands", .number = spec->bands},
        {"fmin", .number = spec->layout.axis.fmin_hz},
        {"fmax", .number = spec->layout.axis.fmax_hz},
        {"encoding", .text = encoding_names[spec->encoding]},
        {"backlog", .number = (double)spec->backlog_ns / (double)NS_PER_S},
        {"floor", .number = stft->floor_db},
        {"ceiling", .number = stft->ceiling_db},
    };
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        json_t *value =
            members[i].text ? json_from_text(members[i].text) : json_from_number(members[i].number);
        if (!add(object, members[i].name, value))
            return false;
    }
    return add(object, "reassign", json_boolean(spec->reassigns)) &&
           add(object, "calibration", calibration_json(&spec->calibration)) &&
           add(object, "calibration_unit", json_from_text(spec->calibration_unit)) &&
           add(object, "channel_names", analysis_spec_channel_names_json(spec));
}

bool analysis_spec_describe(const struct analysis_spec *spec, json_t *object)
{
    return describe_options(spec, object) && describe_bands(spec, object);
}

static bool same_channel_names(const struct analysis_spec *a, const struct analysis_spec *b)
{
    if (a->channel_names == b->channel_names)
        return true;
    for (uint32_t i = 0; i < a->layout.rows; i++)
        if (strcmp(analysis_spec_channel_name(a, i).text, analysis_spec_channel_name(b, i).text) !=
            0)
            return false;
    return true;
}

/* Beside the work, it compares each member of the message that the work does not settle. */
bool analysis_spec_equal(const struct analysis_spec *a, const struct analysis_spec *b)
{
    return analysis_spec_same_work(a, b) && text_equal(a->select_text, b->select_text) &&
           a->fps == b->fps && a->stft.merge == b->stft.merge && a->bands == b->bands &&
           a->layout.axis.fmin_hz == b->layout.axis.fmin_hz &&
           a->layout.axis.fmax_hz == b->layout.axis.fmax_hz && a->encoding == b->encoding &&
           a->backlog_ns == b->backlog_ns && a->stft.floor_db == b->stft.floor_db &&
           a->stft.ceiling_db == b->stft.ceiling_db &&
           calibration_equal(&a->calibration, &b->calibration) &&
           text_equal(a->calibration_unit, b->calibration_unit) && same_channel_names(a, b);
}
