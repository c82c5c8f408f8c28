#include "job/sound/spectrum_answer.h"

#include "base/error.h"
#include "base/float_text.h"
#include "base/json.h"
#include "job/kind.h"
#include "job/sound/recording.h"

static bool go_on_writing(const struct job_run *run, spectrad_error *error)
{
    return ferror(run->output) ? fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot write the result")
                               : job_go_on(run, error);
}

static void write_value(FILE *output, char before, float value)
{
    char text[1 + FLOAT_TEXT_MAX] = {before};
    fwrite(text, 1, (size_t)(float_text(text + 1, value) - text), output);
}

static void write_frequency(FILE *output, const struct analysis_spec *spec, uint32_t index)
{
    fprintf(output, "%.15g", frequency_axis_centre_hz(&spec->axis, index));
}

/* All but the long lists, which are written straight out, and not built in memory first. */
static bool write_short_members(const struct spectrum_answer *answer, FILE *output,
                                spectrad_error *error)
{
    json_t *object = json_pack("{ss si so}", "type", "format", "id", 1, "source",
                               json_from_text(answer->source));
    bool is_made = object && analysis_spec_describe(answer->spec, object) &&
                   json_object_set(object, "levels", answer->levels) == 0 &&
                   json_object_set(object, "peaks", answer->peaks) == 0;
    if (is_made) {
        json_object_del(object, "frequencies");
        is_made =
            json_dumpf(object, output, JSON_COMPACT | JSON_EMBED | JSON_REAL_PRECISION(15)) == 0 ||
            ferror(output);
    }
    json_decref(object);
    return is_made || fail_memory(error);
}

bool spectrum_answer_write_json(const struct spectrum_answer *answer, const struct job_run *run,
                                spectrad_error *error)
{
    const struct analysis_spec *spec = answer->spec;
    FILE *output = run->output;
    fputc('{', output);
    if (!write_short_members(answer, output, error))
        return false;
    fputs(",\"frequencies\":", output);
    for (uint32_t i = 0; i < spec->bins; i++) {
        fputc(i ? ',' : '[', output);
        write_frequency(output, spec, i);
    }
    fputs("],\"values\":", output);
    for (size_t channel = 0; channel < spec->channels; channel++) {
        if (!go_on_writing(run, error))
            return false;
        fputc(channel ? ',' : '[', output);
        for (uint32_t i = 0; i < spec->bins; i++)
            write_value(output, i ? ',' : '[', answer->values[channel * spec->bins + i]);
        fputc(']', output);
    }
    fputs("]}\n", output);
    return go_on_writing(run, error);
}

bool spectrum_answer_write_summary(const struct spectrum_answer *answer, struct span span,
                                   double time_s, const struct job_run *run, spectrad_error *error)
{
    double seconds = (double)(span.end - span.first) / answer->spec->signal.rate_hz;
    json_t *object = json_pack("{ss so sI sf so sO sO}", "type", "summary", "source",
                               json_from_text(answer->source), "sample", (json_int_t)span.first,
                               "time", time_s, "seconds", json_from_number(seconds), "levels",
                               answer->levels, "peaks", answer->peaks);
    bool is_made =
        object && (json_dumpf(object, run->output, JSON_COMPACT | JSON_REAL_PRECISION(15)) == 0 ||
                   ferror(run->output));
    json_decref(object);
    return is_made ? go_on_writing(run, error) : fail_memory(error);
}

bool spectrum_answer_write_csv(const struct spectrum_answer *answer, const struct job_run *run,
                               spectrad_error *error)
{
    const struct analysis_spec *spec = answer->spec;
    FILE *output = run->output;
    fputs("hz", output);
    for (uint32_t channel = 0; channel < spec->channels; channel++)
        fprintf(output, ",%u", recording_channel_number(spec, channel));
    fputc('\n', output);
    for (uint32_t i = 0; i < spec->bins; i++) {
        write_frequency(output, spec, i);
        for (size_t channel = 0; channel < spec->channels; channel++)
            write_value(output, ',', answer->values[channel * spec->bins + i]);
        fputc('\n', output);
        if (!go_on_writing(run, error))
            return false;
    }
    return true;
}
