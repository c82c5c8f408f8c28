#include "mqtt/home_assistant.h"

#include "analysis/meter/totals.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/json.h"
#include "base/macros.h"
#include "base/text.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A level becomes unavailable after two intervals and this long without a summary. */
#define GRACE_S 10

/* Templates in Jinja. `value` is a message's text, and `value_json` what that parses to. Home
 * Assistant takes None as unknown. */
#define WHILE_RUNNING "{{ 'online' if value == 'running' else 'offline' }}"
#define UNLESS_OFFLINE "{{ 'offline' if value == 'offline' else 'online' }}"
#define LEVEL_TEMPLATE "{{ None if 'demo' in value_json else value_json.levels[%u].%s | round(1) }}"
#define RULE_TEMPLATE "{{ value_json.channels.get('%u', {}).get('%s') }}"

/* ---- Ids and topics ---- */

/* Home Assistant allows only ASCII letters, digits, _ and - in the levels of its topics. */
struct id {
    char text[64];
};

/* The start of the text, for people, and a digest of all of it, which tells "a/b" from "a+b".
 * Home Assistant files an entity's history under its id, so this must never change. */
static struct id make_id(const char *text)
{
    struct id id;
    snprintf(id.text, sizeof id.text, "%.32s", text);
    g_strcanon(id.text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
    text_append(id.text, sizeof id.text, "-%016" PRIx64,
                digest_more(DIGEST_START, text, strlen(text)));
    return id;
}

/* No two publishers on a broker share a topic, and it stays the same when the host is renamed. */
static struct id device_id(const struct publish_settings *publish)
{
    return make_id(publish->topic);
}

char *home_assistant_filter(const struct publish_settings *publish)
{
    return g_strdup_printf("%s/+/%s/#", publish->discovery, device_id(publish).text);
}

static char *rule_state_topic(const struct publish_settings *publish,
                              const struct rule_settings *rule)
{
    return g_strdup_printf("%s/sensor/%s/%s/state", publish->discovery, device_id(publish).text,
                           make_id(rule->name).text);
}

/* ---- Entities ---- */

/* What the entities of one selected channel of an analysis share. */
struct channel {
    json_t *configs; /* to which they are added */
    const struct publish_settings *publish;
    const struct analysis_spec *spec;
    uint32_t index; /* among the selected ones */
};

struct entity {
    const char *component;
    const char *key, *name; /* to both, the channel's is added */
    const char *state_topic, *value_template, *availability_template;
};

/* The channel's part of an id. It is not its name, so that renaming it keeps its entities. */
static struct channel_name channel_key(const struct channel *channel)
{
    struct analysis_spec unnamed = *channel->spec;
    unnamed.channel_names = NULL;
    return analysis_spec_channel_name(&unnamed, channel->index);
}

static json_t *describe_device(const struct publish_settings *publish)
{
    return json_pack("{s[s] so ss ss}", "identifiers", device_id(publish).text, "name",
                     json_from_text(publish->name), "model", "spectrad", "sw_version",
                     SPECTRAD_VERSION);
}

/* Takes over `details`, the members that only this kind of entity has. */
static bool add_entity(const struct channel *channel, const struct entity *entity, json_t *details)
{
    const struct publish_settings *publish = channel->publish;
    const struct analysis_spec *spec = channel->spec;
    struct id device = device_id(publish);
    g_autofree char *key = g_strconcat(entity->key, "-", channel_key(channel).text, NULL);
    g_autofree char *topic = g_strdup_printf("%s/%s/%s/%s/config", publish->discovery,
                                             entity->component, device.text, key);
    g_autofree char *name =
        spec->signal.channels == 1
            ? g_strdup(entity->name)
            : g_strconcat(entity->name, " ", analysis_spec_channel_name(spec, channel->index).text,
                          NULL);
    json_t *config = json_pack(
        "{so ss++ ss ss ss+ ss so s{ss ss}}", "name", json_from_text(name), "unique_id",
        device.text, "-", key, "state_topic", entity->state_topic, "value_template",
        entity->value_template, "availability_topic", publish->topic, "/state",
        "availability_template", entity->availability_template, "device", describe_device(publish),
        "origin", "name", "spectrad", "sw_version", SPECTRAD_VERSION);
    bool is_whole = json_object_update_new(config, details) == 0;
    return json_object_set_new(channel->configs, topic, config) == 0 && is_whole;
}

/* The details of a sensor of a level. Only a level calibrated in dB SPL is a sound pressure, and
 * Home Assistant takes that class only with the units dB and dBA. */
static json_t *level_details(const struct analysis_spec *spec, bool is_a_weighted)
{
    bool is_calibrated = spec->calibration.count > 0;
    bool is_pressure = is_calibrated && text_same_word(spec->calibration_unit, "dB SPL");
    const char *unit = analysis_spec_level_unit(spec);
    if (is_pressure)
        unit = is_a_weighted ? "dBA" : "dB";
    return json_pack("{ss* so ss si}", "device_class", is_pressure ? "sound_pressure" : NULL,
                     "unit_of_measurement", json_from_text(unit), "state_class", "measurement",
                     "suggested_display_precision", 1);
}

/* ---- The levels of the summaries ---- */

static bool add_level(const struct channel *channel, const char *member, const char *name,
                      bool is_a_weighted)
{
    const struct publish_settings *publish = channel->publish;
    g_autofree char *topic = g_strconcat(publish->topic, "/summary", NULL);
    g_autofree char *template = g_strdup_printf(LEVEL_TEMPLATE, channel->index, member);
    json_t *details = level_details(channel->spec, is_a_weighted);
    json_object_set_new(details, "expire_after",
                        json_integer(2 * publish->interval_ns / NS_PER_S + GRACE_S));
    return add_entity(
        channel, &(struct entity){"sensor", member, name, topic, template, WHILE_RUNNING}, details);
}

static bool add_reading(const struct channel *channel, enum meter_reading reading)
{
    const char *name = meter_reading_names[reading];
    return add_level(channel, name, name, g_str_has_prefix(name, "LA"));
}

static bool add_levels(const struct channel *channel, bool has_meter)
{
    if (!has_meter)
        return add_level(channel, "rms_db", "Level", channel->spec->weighting == WEIGHTING_A) &&
               add_level(channel, "peak_db", "Peak", false);
    return add_reading(channel, READING_LAEQ) && add_reading(channel, READING_LCEQ) &&
           add_reading(channel, READING_LZEQ) && add_reading(channel, READING_LAFMAX) &&
           add_reading(channel, READING_LCPEAK);
}

/* Options that do not suit the signal give no summaries, and so no entities. */
static bool add_summary_entities(json_t *configs, const struct source_settings *source,
                                 const struct publish_settings *publish,
                                 const struct signal_format *signal)
{
    CLEANUP(analysis_spec_clear) struct analysis_spec spec = {0};
    if (publish->interval_ns == 0 ||
        !analysis_spec_resolve(&spec, source->analysis, publish->analysis, signal,
                               &(spectrad_error){0}))
        return true;
    for (uint32_t i = 0; i < spec.layout.rows; i++)
        if (!add_levels(&(struct channel){configs, publish, &spec, i}, source->has_meter))
            return false;
    return true;
}

/* ---- Rules ----
 * Their entities stay available while the input is away, since that is when `below` fires. */

static bool add_rule(const struct channel *channel, const struct rule_settings *rule)
{
    const struct analysis_spec *spec = channel->spec;
    unsigned number = analysis_spec_input_channel(spec, channel->index) + 1;
    struct id id = make_id(rule->name);
    g_autofree char *topic = rule_state_topic(channel->publish, rule);
    g_autofree char *level_key = g_strconcat(id.text, "-level", NULL);
    g_autofree char *level_name = g_strconcat(rule->name, " level", NULL);
    g_autofree char *level = g_strdup_printf(RULE_TEMPLATE, number, "level");
    g_autofree char *state = g_strdup_printf(RULE_TEMPLATE, number, "state");
    if (!add_entity(channel,
                    &(struct entity){"sensor", level_key, level_name, topic, level, UNLESS_OFFLINE},
                    level_details(spec, spec->weighting == WEIGHTING_A)))
        return false;
    const char *device_class = rule->condition == RULE_BELOW ? "problem" : "sound";
    return rule->condition == RULE_LEVEL_ONLY ||
           add_entity(
               channel,
               &(struct entity){"binary_sensor", id.text, rule->name, topic, state, UNLESS_OFFLINE},
               json_pack("{ss}", "device_class", device_class));
}

static bool add_rule_entities(json_t *configs, const struct settings *settings,
                              const struct publish_settings *publish,
                              const struct rule_settings *rule, const struct signal_format *signal)
{
    CLEANUP(analysis_spec_clear) struct analysis_spec spec = {0};
    if (rule->source_index != publish->source_index ||
        !settings_resolve_rule(&spec, settings, rule, signal, &(spectrad_error){0}))
        return true;
    for (uint32_t i = 0; i < spec.layout.rows; i++)
        if (!add_rule(&(struct channel){configs, publish, &spec, i}, rule))
            return false;
    return true;
}

json_t *home_assistant_configs(const struct settings *settings,
                               const struct publish_settings *publish,
                               const struct signal_format *signal)
{
    json_auto_t *configs = json_object();
    bool is_whole =
        add_summary_entities(configs, &settings->sources[publish->source_index], publish, signal);
    for (size_t i = 0; is_whole && i < settings->rule_count; i++)
        is_whole = add_rule_entities(configs, settings, publish, &settings->rules[i], signal);
    return is_whole ? json_incref(configs) : NULL;
}

static json_t *describe_rule_state(const struct rule_status *status)
{
    json_auto_t *channels = json_object();
    for (size_t i = 0; i < status->channel_count; i++) {
        const struct rule_channel *channel = &status->channels[i];
        json_t *state =
            json_pack("{so* ss}", "level", json_real(round(channel->level_db * 10) / 10), "state",
                      channel->is_active ? "ON" : "OFF"); /* json_real gives NULL for NaN */
        if (json_object_set_new(channels, channel_names_get(NULL, channel->number - 1).text, state))
            return NULL;
    }
    return json_pack("{so sO}", "rule", json_from_text(status->settings->name), "channels",
                     channels);
}

json_t *home_assistant_rule_states(const struct publish_settings *publish,
                                   const struct rules *rules)
{
    json_auto_t *states = json_object();
    for (size_t i = 0; i < rules_count(rules); i++) {
        struct rule_status status = rules_status(rules, i);
        if (status.settings->source_index != publish->source_index)
            continue;
        g_autofree char *topic = rule_state_topic(publish, status.settings);
        if (json_object_set_new(states, topic, describe_rule_state(&status)) != 0)
            return NULL;
    }
    return json_incref(states);
}
