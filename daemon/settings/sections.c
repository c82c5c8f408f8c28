#include "settings/sections.h"

#include "base/macros.h"
#include "settings/address_types.h"

static const char *const backend_names[] = {
    [SPECTRAD_BACKEND_AUTO] = "auto",
    [SPECTRAD_BACKEND_VULKAN] = "vulkan",
    [SPECTRAD_BACKEND_CPU] = "cpu",
    NULL,
};

static const char *const transform_names[] = {
    [TRANSFORM_AUTO] = "auto",
    [TRANSFORM_VKFFT] = "vkfft",
    NULL,
};

static const char *const sample_format_names[] = {
    [SPECTRAD_SAMPLE_F32] = "f32",
    [SPECTRAD_SAMPLE_S16] = "s16",
    [SPECTRAD_SAMPLE_S24] = "s24",
    [SPECTRAD_SAMPLE_S32] = "s32",
    NULL,
};

static const struct unit decibels[] = {{"", 1}, {"dB", 1}, {0}};

static bool parse_threshold(const struct option_row *option, struct option_input *input,
                            void *member)
{
    struct threshold *threshold = member;
    threshold->is_set = true;
    return option_number.parse(option, input, &threshold->db);
}

static void print_threshold(const struct option_row *option, const void *member, FILE *output)
{
    option_number.print(option, &((const struct threshold *)member)->db, output);
}

static void describe_threshold(const struct option_row *option, char *buffer, size_t capacity)
{
    option_number.describe(option, buffer, capacity);
}

/* A number for which 0 is not the same as unset. */
static const struct option_type option_threshold = {
    .size = sizeof(struct threshold),
    .parse = parse_threshold,
    .print = print_threshold,
    .describe = describe_threshold,
};

#define SETTING(name) offsetof(struct settings, name)
#define SOURCE(name) offsetof(struct source_settings, name)
#define PUBLISH(name) offsetof(struct publish_settings, name)
#define RULE(name) offsetof(struct rule_settings, name)

#define LONGEST_KEEP_NS (36500 * 86400e9)

/* clang-format off */
static const struct option_row server_keys[] = {
    {"listen", &option_listen, SETTING(server.listen), "127.0.0.1:8420",
     .help = "Where to serve; port 0 takes any free one", .needs_restart = true},
    {"token_file", &option_file, SETTING(server.token_path), .unset = "none",
     .help = "A file with the token that clients must present"},
    {"public", &option_flag, SETTING(server.is_public), "false",
     .help = "Serve anyone beyond loopback, with no token"},
    {"groups", &option_groups, SETTING(server.groups), "audio, sudo, wheel",
     .help = "With no token, the local groups whose members may reach the sources"},
    {"hosts", &option_hosts, SETTING(server.hosts), .unset = "none",
     .help = "What this server is called, besides localhost and its addresses"},
    {"origins", &option_origins, SETTING(server.origins), .unset = "none",
     .help = "Other sites whose pages may call this server"},
    {"tls_cert", &option_file, SETTING(server.tls_cert_path), .unset = "none",
     .help = "A PEM file with the certificate and its chain, to serve HTTPS", .needs_restart = true},
    {"tls_key", &option_file, SETTING(server.tls_key_path), .unset = "none",
     .help = "A PEM file with that certificate's private key", .needs_restart = true},
};

static const struct option_row compute_keys[] = {
    {"backend", &option_word, SETTING(compute.backend), "auto",
     .help = "What computes", .words = backend_names, .needs_restart = true},
    {"device", &option_name, SETTING(compute.device), "auto",
     .help = "Which of the compute devices", .needs_restart = true},
    {"transform", &option_word, SETTING(compute.transform), "auto",
     .help = "Whether Vulkan may use the fused shader, or always VkFFT", .words = transform_names,
     .needs_restart = true},
    {"batch_wait", &option_duration, SETTING(compute.batch_wait_ns), "5ms",
     .help = "How long a ready window may wait to share a submission", .maximum = 60e9, .needs_restart = true},
    {"memory", &option_bytes, SETTING(compute.memory_bytes), "2G",
     .help = "The memory that plans, buffers and staging may hold",
     .minimum = 0x1p10, .maximum = 0x1p50, .needs_restart = true},
    {"cache", &option_folder, SETTING(compute.cache), "auto",
     .help = "Where compiled plans are kept between starts", .needs_restart = true},
};

static const struct option_row limit_keys[] = {
    {"clients", &option_count, SETTING(limits.clients), "4096",
     .help = "The most streams at once", .minimum = 1, .maximum = 1e6},
    {"analyses", &option_count, SETTING(limits.analyses), "64",
     .help = "The most distinct live analyses", .minimum = 1, .maximum = 1e6},
    {"work", &option_number, SETTING(limits.work), "256",
     .help = "How many times its source's configured analysis a client's may cost",
     .minimum = 1, .maximum = 1e18},
    {"upload", &option_bytes, SETTING(limits.upload_bytes), "512M",
     .help = "The largest body of a request", .minimum = 1, .maximum = 0x1p50},
    {"pixels", &option_large_count, SETTING(limits.pixels), "100M",
     .help = "The most pixels of an image, or values of an array, in or out",
     .minimum = 1, .maximum = 1e15},
    {"job_time", &option_duration, SETTING(limits.job_time_ns), "60s",
     .help = "How long a job may take, its wait in the queue included",
     .minimum = 1e6, .maximum = 86400e9},
};

static const struct option_row archive_keys[] = {
    {"folder", &option_needed_folder, SETTING(archive.folder), "auto",
     .help = "Where sound, overviews and events are kept", .needs_restart = true},
    {"size", &option_bytes, SETTING(archive.size_bytes), "20G",
     .help = "The most that the folder may hold", .minimum = 0x1p20, .maximum = 0x1p60},
};

static const struct option_row analysis_keys[] = {
    {"correction", &option_file, SETTING(correction_path), .unset = "none",
     .help = "A file of a microphone's frequency response, for every source and for analysed files"},
};

static const struct option_row source_keys[] = {
    {"input", &option_input_address, SOURCE(input), "device:default",
     .help = "Where the sound comes from"},
    {"rate", &option_rate, SOURCE(rate_hz), .unset = "the input's own; of a device, 48000 if it offers that",
     .help = "The sample rate", .minimum = 1, .maximum = 100e6},
    {"channels", &option_count, SOURCE(channels), .unset = "the input's own; of a device, at most 2",
     .help = "How many channels to read", .minimum = 1, .maximum = SPECTRAD_MAX_CHANNELS},
    {"channel_names", &option_channel_names, SOURCE(channel_names), .unset = "their numbers",
     .help = "What the channels are called, in select too"},
    {"sample_format", &option_word, SOURCE(sample_format), "s16",
     .help = "Of a pipe or a command; little-endian", .words = sample_format_names},
    {"loop", &option_flag, SOURCE(loop), "true",
     .help = "Play a file again when it ends"},
    {"correction", &option_file, SOURCE(correction_path), .unset = "that of [analysis]",
     .help = "A file of the microphone's frequency response, subtracted from spectra and levels"},
    {"time_zone", &option_time_zone, SOURCE(time_zone), .unset = "the machine's",
     .help = "Whose midnight the rows of levels count from, and the zone of a folder's files that name none"},
    {"meter", &option_flag, SOURCE(has_meter), "false",
     .help = "Measure sound levels all the time, for /metrics and MQTT summaries"},
    {"history", &option_duration, SOURCE(history_ns), "10min",
     .help = "The sound kept in memory; unless set, at most 256 MiB", .maximum = 8760 * 3600e9},
    {"keep_sound", &option_duration, SOURCE(keep_sound_ns), "0",
     .help = "How long its sound stays in the archive", .maximum = LONGEST_KEEP_NS},
    {"keep_overview", &option_duration, SOURCE(keep_overview_ns), "0",
     .help = "How long its overview, levels and events stay; at least keep_sound", .maximum = LONGEST_KEEP_NS},
};

static const struct option_row publish_keys[] = {
    {"broker", &option_brokers, PUBLISH(brokers), "mqtt://127.0.0.1:1883",
     .help = "The MQTT broker, or the nodes of a cluster to try in turn"},
    {"username", &option_text, PUBLISH(username), .unset = "none",
     .help = "Who to log in as"},
    {"password_file", &option_file, PUBLISH(password_path), .unset = "none",
     .help = "A file that holds the password"},
    {"tls_ca", &option_file, PUBLISH(ca_path), .unset = "the system's authorities",
     .help = "The certificates to check the broker's against, as PEM"},
    {"tls_cert", &option_file, PUBLISH(cert_path), .unset = "none",
     .help = "A certificate to log in with, as PEM"},
    {"tls_key", &option_file, PUBLISH(key_path), .unset = "none",
     .help = "Its private key, as PEM with no passphrase"},
    {"client_id", &option_text, PUBLISH(client_id), .unset = "made from the host's name and the topic",
     .help = "What the broker calls this connection"},
    {"keepalive", &option_duration, PUBLISH(keepalive_ns), "30s",
     .help = "The silence after which the two ends ask for a sign of life",
     .minimum = 5e9, .maximum = 18 * 3600e9},
    {"topic", &option_topic, PUBLISH(topic), .unset = "spectrad/NAME",
     .help = "What stands before /format, /frames, /summary, /event and /state"},
    {"source", &option_text, PUBLISH(source), .unset = "the first",
     .help = "The source to publish"},
    {"frames", &option_flag, PUBLISH(sends_frames), "true",
     .help = "Publish the frames and their format"},
    {"interval", &option_duration, PUBLISH(interval_ns), "1s",
     .help = "The sound that each summary covers; 0 for no summaries", .maximum = 86400e9},
    {"peaks", &option_count, PUBLISH(peaks), "8",
     .help = "The most peaks a channel in a summary", .maximum = 1024},
    {"discovery", &option_topic, PUBLISH(discovery), .unset = "none",
     .help = "Announce the levels and rules to Home Assistant under this prefix, usually homeassistant"},
};

static const struct option_row rule_keys[] = {
    {"source", &option_text, RULE(source), .unset = "the first",
     .help = "The source to watch"},
    {"above", &option_threshold, RULE(thresholds[RULE_ABOVE]), .unset = "none",
     .help = "The condition is a level above so many dB", .minimum = -200, .maximum = 300, .units = decibels},
    {"below", &option_threshold, RULE(thresholds[RULE_BELOW]), .unset = "none",
     .help = "The condition is a level below so many dB", .minimum = -199, .maximum = 300, .units = decibels},
    {"rise", &option_threshold, RULE(thresholds[RULE_RISE]), .unset = "none",
     .help = "The condition is a level so many dB above the last minute's median",
     .minimum = 0.1, .maximum = 500, .units = decibels},
    {"for", &option_duration, RULE(for_ns), "0",
     .help = "How long the condition must hold before there is an event", .maximum = 7 * 86400e9},
    {"hold", &option_duration, RULE(hold_ns), "1s",
     .help = "The event ends once the condition has not held for so long", .maximum = 7 * 86400e9},
    {"keep", &option_duration, RULE(keep_ns), "0",
     .help = "How long an event and its sound stay in the archive", .maximum = LONGEST_KEEP_NS},
    {"margin", &option_duration, RULE(margin_ns), "5s",
     .help = "The sound that is kept before and after an event", .maximum = 600e9},
    {"command", &option_command, RULE(command), .unset = "none",
     .help = "Runs as an event begins and ends, with its JSON on standard input"},
};
/* clang-format on */

const struct section_kind section_kinds[SECTION_KIND_COUNT] = {
    [SECTION_SERVER] = {"server", {server_keys, COUNT_OF(server_keys)}, false},
    [SECTION_COMPUTE] = {"compute", {compute_keys, COUNT_OF(compute_keys)}, false},
    [SECTION_LIMITS] = {"limits", {limit_keys, COUNT_OF(limit_keys)}, false},
    [SECTION_ARCHIVE] = {"archive", {archive_keys, COUNT_OF(archive_keys)}, false},
    [SECTION_ANALYSIS] = {"analysis", {analysis_keys, COUNT_OF(analysis_keys)}, true},
    [SECTION_SOURCE] = {"source", {source_keys, COUNT_OF(source_keys)}, true},
    [SECTION_PUBLISH] = {"publish", {publish_keys, COUNT_OF(publish_keys)}, true},
    [SECTION_RULE] = {"rule", {rule_keys, COUNT_OF(rule_keys)}, true},
};

const char *rule_condition_key(enum rule_condition condition)
{
    static const char *const keys[RULE_CONDITION_COUNT] = {
        [RULE_ABOVE] = "above", [RULE_BELOW] = "below", [RULE_RISE] = "rise"};
    return keys[condition];
}
