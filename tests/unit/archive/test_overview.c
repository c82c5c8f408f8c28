/* The overview's storage: seeded random seconds against a plain model, and what becomes of events,
 * calibrations and damaged files. */
#include "archive/overview/overview.h"
#include "base/clock.h"
#include "base/macros.h"

#include <errno.h>
#include <glib.h>
#include <glib/gstdio.h>
#include <pthread.h>
#include <setjmp.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stddef.h>
#include <unistd.h>

#include <cmocka.h>
#include <ftw.h>

#define FEBRUARY INT64_C(1769904000) /* 2026-02-01 */
#define DAY INT64_C(86400)

enum { CHANNELS = 2, MOST_PARTS = 4000 };

/* What the model keeps of a second, or a part of one. Its values follow from the seed. */
struct part {
    int64_t start_s;
    uint32_t from_ms, to_ms, seed;
    bool is_thinned;
};

static struct {
    char *folder;
    struct archive *archive;
    struct overview *overview;
    GRand *random;
    struct part parts[MOST_PARTS];
    size_t count;
} rig;

static spectrad_error error;

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if (!(call))                                                                               \
            fail_msg("%s: %s", #call, error.message);                                              \
    } while (0)

#define assert_near(value, wanted, tolerance) assert_true(is_near(value, wanted, tolerance))

static bool is_near(double value, double wanted, double tolerance)
{
    if (fabs(value - wanted) <= tolerance)
        return true;
    print_error("%.4f is not %.4f\n", value, wanted);
    return false;
}

/* ---- The archive ---- */

static void start(void)
{
    g_autofree char *folder = g_strdup_printf("archive.folder=%s", rig.folder);
    const char *overrides[] = {folder, "source.yard.keep_overview=36500d"};
    const struct settings_origin origin = {"/dev/null", overrides, COUNT_OF(overrides), "demo"};
    CLEANUP(settings_unref) const struct settings *settings = settings_load(&origin, &error);
    assert_ok(settings);
    rig.archive = archive_create(settings, &error);
    assert_ok(rig.archive);
    rig.overview = overview_of(archive_find_source(rig.archive, "yard"));
}

/* It does not rest first, so the newest periods stay pending, as after a crash. */
static void stop(void)
{
    assert_true(archive_destroy(&rig.archive, 60 * NS_PER_S));
}

static int set_up(void **state)
{
    (void)state;
    rig.folder = g_dir_make_tmp("spectrad-overview-XXXXXX", NULL);
    rig.random = g_rand_new_with_seed(16);
    rig.count = 0;
    start();
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int tear_down(void **state)
{
    (void)state;
    stop();
    int result = nftw(rig.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(rig.folder);
    g_rand_free(rig.random);
    return result;
}

static const char *path_of(const char *name)
{
    static char path[512];
    snprintf(path, sizeof path, "%s/overview/yard/%s", rig.folder, name);
    return path;
}

/* -1 if it is absent. */
static int64_t size_of(const char *name)
{
    GStatBuf status;
    return g_stat(path_of(name), &status) == 0 ? status.st_size : -1;
}

static void run_sql(const char *name, const char *sql)
{
    sqlite3 *database;
    assert_int_equal(sqlite3_open(path_of(name), &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(database);
}

/* ---- The model ---- */

static int random_below(int end)
{
    return g_rand_int_range(rig.random, 0, end);
}

static double seconds_of(const struct part *part)
{
    return (part->to_ms - part->from_ms) / 1000.0;
}

static uint32_t frames_of(const struct part *part)
{
    return part->seed % 24; /* some have none */
}

/* From -100 to -20 dB, and different for every argument. */
static double level_of(const struct part *part, uint32_t channel, uint32_t index)
{
    uint32_t hash = (part->seed + channel * 7919U + index * 104729U) * 2654435761U;
    return -100 + (hash >> 8) % 80000 / 1000.0;
}

static double power_of(double level_db)
{
    return pow(10, level_db / 10);
}

static void add_readings(const struct part *part, uint32_t channel, struct meter_totals *totals,
                         struct level_histogram *histogram)
{
    struct meter_totals own = {
        .seconds = seconds_of(part), .clipped = part->seed % 5, .third_count = 30};
    double *values[] = {&own.a_energy, &own.c_energy, &own.z_energy, &own.fast_max,
                        &own.fast_min, &own.slow_max, &own.c_peak};
    for (uint32_t i = 0; i < COUNT_OF(values); i++)
        *values[i] = power_of(level_of(part, channel, i));
    for (uint32_t band = 0; band < own.third_count; band++)
        own.third_energies[band] = power_of(level_of(part, channel, 10 + band));
    meter_totals_merge(totals, &own, 0);
    for (uint32_t i = 0; i < 8; i++)
        level_histogram_add(histogram, level_of(part, channel, i), 1 + (part->seed >> i) % 400 * i);
}

static void write_part(struct part part)
{
    static struct overview_channel channels[CHANNELS];
    memset(channels, 0, sizeof channels);
    for (uint32_t channel = 0; channel < CHANNELS; channel++) {
        for (uint32_t band = 0; band < OVERVIEW_BANDS; band++) {
            channels[channel].largest_db[band] = (float)level_of(&part, channel, band);
            channels[channel].mean_db[band] = (float)level_of(&part, channel, 600 + band);
        }
        add_readings(&part, channel, &channels[channel].totals, &channels[channel].histogram);
    }
    const struct overview_second second = {part.start_s,      part.from_ms,     part.to_ms,
                                           seconds_of(&part), frames_of(&part), 48000,
                                           CHANNELS,          channels};
    assert_ok(overview_write(rig.overview, &second, &error));

    for (size_t i = 0; i < rig.count; i++) {
        const struct part *other = &rig.parts[i];
        if (other->start_s == part.start_s && other->from_ms < part.to_ms &&
            part.from_ms < other->to_ms)
            return;
        if (other->start_s / 60 == part.start_s / 60)
            part.is_thinned = other->is_thinned;
    }
    assert_true(rig.count < MOST_PARTS);
    rig.parts[rig.count++] = part;
}

static void write_seconds(int64_t from_s, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        write_part((struct part){from_s + i, 0, 1000, g_rand_int(rig.random), false});
    assert_ok(overview_commit(rig.overview, &error));
}

static void thin(int64_t from_s, int64_t to_s)
{
    assert_ok(overview_thin(rig.overview, from_s, to_s, &error));
    for (size_t i = 0; i < rig.count; i++) {
        int64_t minute_s = rig.parts[i].start_s / 60 * 60;
        rig.parts[i].is_thinned |= minute_s >= from_s && minute_s + 60 <= to_s;
    }
}

static void erase(int64_t from_s, int64_t to_s)
{
    assert_ok(overview_erase(rig.overview, from_s, to_s, &error));
    for (size_t i = rig.count; i-- > 0;) {
        int64_t minute_s = rig.parts[i].start_s / 60 * 60;
        if (minute_s + 60 > from_s && minute_s < to_s)
            rig.parts[i] = rig.parts[--rig.count];
    }
}

static bool belongs(const struct part *part, const struct overview_span *span)
{
    int64_t time_s = part->is_thinned ? part->start_s / 60 * 60 : part->start_s;
    return time_s >= span->from_s && time_s < span->to_s;
}

static void check_spectra(struct overview_reader *reader, const struct overview_span *span)
{
    float largest[OVERVIEW_BANDS], mean[OVERVIEW_BANDS];
    double seconds;
    assert_ok(
        overview_read_spectra(reader, span, OVERVIEW_LARGEST, 48000, largest, &seconds, &error));
    assert_ok(overview_read_spectra(reader, span, OVERVIEW_MEAN, 48000, mean, &seconds, &error));
    for (uint32_t band = 0; band < OVERVIEW_BANDS; band += 73) {
        double most_db = -INFINITY, sum = 0, frames = 0, wanted_seconds = 0;
        for (const struct part *part = rig.parts; part < rig.parts + rig.count; part++) {
            if (!belongs(part, span))
                continue;
            wanted_seconds += seconds_of(part);
            frames += frames_of(part);
            sum += frames_of(part) * power_of(level_of(part, span->channels[0], 600 + band));
            if (frames_of(part))
                most_db = fmax(most_db, level_of(part, span->channels[0], band));
        }
        assert_near(seconds, wanted_seconds, 1e-6);
        assert_int_equal(isnan(largest[band]) != 0, frames == 0);
        assert_int_equal(isnan(mean[band]) != 0, frames == 0);
        if (frames > 0) {
            assert_near(largest[band], most_db, 0.006);
            assert_near(mean[band], 10 * log10(sum / frames), 0.035);
        }
    }
}

static void check_levels(struct overview_reader *reader, const struct overview_span *span)
{
    struct meter_totals totals = {0}, wanted_totals = {0};
    struct level_histogram histogram = {0}, wanted_histogram = {0};
    assert_ok(overview_read_levels(reader, span, &totals, &histogram, &error));
    for (size_t i = 0; i < rig.count; i++)
        if (belongs(&rig.parts[i], span))
            add_readings(&rig.parts[i], span->channels[0], &wanted_totals, &wanted_histogram);
    assert_memory_equal(histogram.counts, wanted_histogram.counts, sizeof histogram.counts);
    struct meter_readings got = meter_totals_read(&totals, &histogram, 0),
                          wanted = meter_totals_read(&wanted_totals, &histogram, 0);
    for (size_t i = 0; i < READING_COUNT; i++)
        assert_near(got.values[i], wanted.values[i], 1e-4);
    assert_int_equal(got.third_count, wanted.third_count);
    for (size_t band = 0; band < got.third_count; band++)
        assert_near(got.thirds[band], wanted.thirds[band], 1e-4);
}

static void check_gaps(struct overview_reader *reader, const struct overview_span *span)
{
    static struct period gaps[MOST_PARTS];
    size_t count;
    assert_ok(
        overview_list_gaps(reader, span->from_s, span->to_s, gaps, MOST_PARTS, &count, &error));
    int64_t left_ms = 1000 * (span->to_s - span->from_s);
    for (size_t i = 0; i < count; i++) {
        assert_true(i == 0 || gaps[i].start_ns > gaps[i - 1].end_ns);
        left_ms -= (gaps[i].end_ns - gaps[i].start_ns) / NS_PER_MS;
    }
    for (const struct part *part = rig.parts; part < rig.parts + rig.count; part++)
        if (part->start_s >= span->from_s && part->start_s < span->to_s)
            left_ms -= part->to_ms - part->from_ms;
    assert_int_equal(left_ms, 0);
}

static void check_span(int64_t from_s, int64_t to_s)
{
    CLEANUP(overview_reader_close)
    struct overview_reader *reader = overview_reader_open(rig.overview, NULL, &error);
    assert_ok(reader);
    const uint32_t channel = (uint32_t)random_below(CHANNELS);
    const struct overview_span span = {from_s, to_s, &channel, 1};
    check_spectra(reader, &span);
    check_levels(reader, &span);
    check_gaps(reader, &span);
}

static void check_all(void)
{
    check_span(-DAY, FEBRUARY + 4000 * DAY);
}

/* Near the edge of a period of some tier, or of the month. */
static int64_t random_time(void)
{
    static const int64_t edges[] = {0, 900, -10800, DAY, -2 * DAY};
    return FEBRUARY + edges[random_below(COUNT_OF(edges))] + random_below(400) - 200;
}

/* ---- Spectra and levels ---- */

static void any_span_agrees_with_the_model_whatever_was_done(void **state)
{
    (void)state;
    for (int round = 0; round < 150; round++) {
        int64_t time_s = random_time();
        int choice = random_below(20);
        if (choice < 10) {
            write_seconds(time_s, 1 + random_below(70));
        } else if (choice < 14) {
            write_part((struct part){time_s, 700, 1000, g_rand_int(rig.random), false});
            write_part((struct part){time_s, 0, 300, g_rand_int(rig.random), false});
            write_part((struct part){time_s, 200, 600, g_rand_int(rig.random), false});
            write_part((struct part){time_s, 300, 700, g_rand_int(rig.random), false});
            assert_ok(overview_commit(rig.overview, &error));
        } else if (choice < 16) {
            thin(time_s, time_s + random_below(300));
        } else if (choice < 18) {
            erase(time_s, time_s + 1 + random_below(100));
        } else if (choice < 19) {
            assert_ok(overview_flush(rig.overview, &error));
        } else {
            stop();
            start();
        }
        int64_t other_s = random_time();
        check_span(MIN(time_s, other_s), MAX(time_s, other_s));
        check_span(time_s - random_below(40), time_s + random_below(100));
        if (round % 10 == 0)
            check_all();
    }
    assert_true(rig.count > 500);
}

/* One channel or more of a second that has `level_db` in every band, third and Fast sample. */
static void write_flat(int64_t start_s, double rate_hz, uint32_t channel_count, float level_db)
{
    static struct overview_channel channels[CHANNELS];
    memset(channels, 0, sizeof channels);
    for (struct overview_channel *channel = channels; channel < channels + CHANNELS; channel++) {
        for (size_t band = 0; band < OVERVIEW_BANDS; band++)
            channel->largest_db[band] = channel->mean_db[band] = level_db;
        channel->totals = (struct meter_totals){
            .seconds = 1, .a_energy = power_of(level_db), .third_count = third_count_at(rate_hz)};
        for (size_t band = 0; band < channel->totals.third_count; band++)
            channel->totals.third_energies[band] = power_of(level_db);
        level_histogram_add(&channel->histogram, level_db, 50);
    }
    uint32_t frames = (uint32_t)lround(4 * rate_hz / overview_window_size(rate_hz));
    const struct overview_second second = {start_s, 0,       1000,          1,
                                           frames,  rate_hz, channel_count, channels};
    assert_ok(overview_write(rig.overview, &second, &error));
}

struct answer {
    float largest[OVERVIEW_BANDS], mean[OVERVIEW_BANDS];
    struct meter_readings levels;
    double seconds;
    struct overview_survey survey;
};

static struct answer ask(int64_t from_s, int64_t to_s, uint32_t channel, double rate_hz,
                         const struct calibration *calibration)
{
    struct answer answer;
    struct meter_totals totals = {0};
    const struct overview_span span = {from_s, to_s, &channel, 1};
    CLEANUP(overview_reader_close)
    struct overview_reader *reader = overview_reader_open(rig.overview, calibration, &error);
    assert_ok(reader);
    assert_ok(overview_read_spectra(reader, &span, OVERVIEW_LARGEST, rate_hz, answer.largest,
                                    &answer.seconds, &error));
    assert_ok(overview_read_spectra(reader, &span, OVERVIEW_MEAN, rate_hz, answer.mean,
                                    &answer.seconds, &error));
    assert_ok(overview_read_levels(reader, &span, &totals, NULL, &error));
    assert_ok(overview_survey(reader, from_s, to_s, &answer.survey, &error));
    answer.levels = meter_totals_read(&totals, NULL, 0);
    return answer;
}

static struct answer ask_plainly(int64_t from_s, int64_t to_s)
{
    return ask(from_s, to_s, 0, 48000, NULL);
}

/* The band of 48 kHz sound that holds a frequency. */
static size_t band_at(double hz)
{
    return (size_t)(OVERVIEW_BANDS * log(hz / 10) / log(2400));
}

static void a_change_of_format_is_spanned_in_the_bands_asked_for(void **state)
{
    (void)state;
    for (int64_t i = 0; i < 20; i++)
        write_flat(FEBRUARY + i, i < 10 ? 12000 : 48000, i < 10 ? 1 : 2, i < 10 ? -30 : -50);
    write_flat(FEBRUARY + 5, 48000, 2, 0); /* stored already, in another format */
    assert_ok(overview_commit(rig.overview, &error));
    struct answer early = ask_plainly(FEBRUARY, FEBRUARY + 10);
    assert_near(early.mean[band_at(5900)], -30, 0.01);
    assert_true(isnan(early.mean[band_at(6200)]));
    assert_true(isnan(ask(FEBRUARY, FEBRUARY + 10, 1, 48000, NULL).largest[0]));

    assert_ok(overview_thin(rig.overview, INT64_MIN, INT64_MAX, &error));
    struct answer all = ask_plainly(FEBRUARY, FEBRUARY + DAY);
    assert_near(all.seconds, 20, 0);
    assert_near(all.largest[band_at(1000)], -30, 0.01);
    assert_near(all.mean[band_at(1000)], 10 * log10((1e-3 + 1e-5) / 2), 0.02);
    assert_near(all.mean[band_at(10000)], -50, 0.01);
    assert_near(all.levels.thirds[0], 10 * log10((1e-3 + 1e-5) / 2), 0.001);
    assert_near(all.levels.thirds[29], -50, 0.001);
    assert_true(all.survey.rate_hz == 48000 && all.survey.channel_count == 2);
    assert_near(ask(FEBRUARY, FEBRUARY + DAY, 1, 48000, NULL).mean[0], -50, 0.01);
}

static void a_tone_keeps_its_frequency_in_another_rates_bands(void **state)
{
    (void)state;
    static struct overview_channel channel = {.totals.seconds = 1};
    for (size_t band = 0; band < OVERVIEW_BANDS; band++)
        channel.largest_db[band] = band == 400 ? -6 : -100;
    const struct overview_second second = {FEBRUARY, 0, 1000, 1, 16, 8000, 1, &channel};
    assert_ok(overview_write(rig.overview, &second, &error) &&
              overview_flush(rig.overview, &error));
    struct answer answer = ask_plainly(FEBRUARY, FEBRUARY + 1);
    size_t band = band_at(10 * pow(400, 400.5 / OVERVIEW_BANDS));
    assert_near(answer.largest[band], -6, 0.001);
    assert_near(fmaxf(answer.largest[band - 2], answer.largest[band + 2]), -100, 0.001);
}

static void old_seconds_become_minutes_no_faster_than_twice_the_clock(void **state)
{
    (void)state;
    write_seconds(FEBRUARY - 900, 900);
    write_seconds(FEBRUARY + 3650 * DAY, 300); /* the clock has jumped by ten years */
    struct overview_survey survey = ask_plainly(FEBRUARY - DAY, FEBRUARY).survey;
    assert_int_equal(survey.minutes_to_s, FEBRUARY - 300);

    write_seconds(FEBRUARY + 7 * DAY - 419, 300); /* and back */
    survey = ask_plainly(FEBRUARY - DAY, INT64_MAX).survey;
    assert_int_equal(survey.minutes_to_s, FEBRUARY - 120);
    assert_int_equal(survey.from_s, FEBRUARY - 900);
    assert_int_equal(survey.to_s, FEBRUARY + 3650 * DAY + 300);

    survey = ask_plainly(FEBRUARY - 130, FEBRUARY - 129).survey;
    assert_true(survey.from_s == FEBRUARY - 180 && survey.to_s == FEBRUARY - 120);
}

static void times_around_1970_are_stored_and_impossible_ones_refused(void **state)
{
    (void)state;
    for (int64_t time_s = -70; time_s < 70; time_s++)
        write_flat(time_s, 48000, 1, -40);
    assert_ok(overview_thin(rig.overview, INT64_MIN, 0, &error));
    struct answer answer = ask_plainly(-DAY, DAY);
    assert_near(answer.seconds, 140, 0);
    assert_true(answer.survey.from_s == -120 && answer.survey.minutes_to_s == 0);
    assert_false(
        overview_write(rig.overview, &(struct overview_second){.start_s = INT64_MAX}, &error));
    assert_int_equal(error.code, SPECTRAD_ERROR_LIMIT);
}

static void making_room_shrinks_the_file_step_by_step(void **state)
{
    (void)state;
    write_seconds(FEBRUARY, 1200);
    assert_ok(overview_flush(rig.overview, &error));
    int64_t bytes = size_of("2026-02.db"), oldest_s;
    assert_true(bytes < 250000000 / DAY * 1200 * CHANNELS);
    bool has_freed;
    for (int64_t step = 0; step < 4; step++) {
        assert_ok(overview_oldest_seconds(rig.overview, &oldest_s, &error));
        assert_int_equal(oldest_s, FEBRUARY + 300 * step);
        assert_ok(overview_free_seconds(rig.overview, &has_freed, &error));
        assert_true(has_freed && size_of("2026-02.db") < bytes - 300 * CHANNELS * 2048L);
        bytes = size_of("2026-02.db");
    }
    assert_ok(overview_free_seconds(rig.overview, &has_freed, &error));
    assert_false(has_freed);
    check_all();

    assert_ok(overview_free_minutes(rig.overview, &has_freed, &error));
    assert_true(has_freed && size_of("2026-02.db") < bytes - 15 * CHANNELS * 2048L);
    assert_near(ask_plainly(0, INT64_MAX).seconds, 300, 0);
    assert_ok(overview_expire(rig.overview, INT64_MIN, FEBRUARY + 40 * DAY, &error));
    assert_int_equal(size_of("2026-02.db"), -1);

    stop();
    start();
    struct overview_extent extent;
    assert_ok(overview_extent(rig.overview, &extent, &error));
    assert_true(extent.is_empty);
    assert_int_equal(extent.expired.start_ns, FEBRUARY * NS_PER_S);
    assert_int_equal(extent.expired.end_ns, (FEBRUARY + 1200) * NS_PER_S);
}

/* As a backup does. What is deleted meanwhile stays on the disk, and its log comes on top. */
static void no_more_goes_for_room_while_a_reader_keeps_the_file_from_shrinking(void **state)
{
    (void)state;
    write_seconds(FEBRUARY, 1200);
    assert_ok(overview_flush(rig.overview, &error));
    int64_t bytes = size_of("2026-02.db"), oldest_s;
    sqlite3 *reader;
    assert_int_equal(sqlite3_open_v2(path_of("2026-02.db"), &reader, SQLITE_OPEN_READONLY, NULL),
                     SQLITE_OK);
    assert_int_equal(sqlite3_exec(reader, "BEGIN; SELECT * FROM formats", NULL, NULL, NULL),
                     SQLITE_OK);

    bool has_freed;
    assert_ok(overview_free_seconds(rig.overview, &has_freed, &error));
    assert_int_equal(size_of("2026-02.db"), bytes);
    assert_false(overview_free_seconds(rig.overview, &has_freed, &error));
    assert_non_null(strstr(error.message, "2026-02.db is being read"));
    assert_false(overview_free_minutes(rig.overview, &has_freed, &error));
    assert_ok(overview_oldest_seconds(rig.overview, &oldest_s, &error));
    assert_int_equal(oldest_s, FEBRUARY + 300);

    sqlite3_close(reader);
    assert_ok(overview_free_seconds(rig.overview, &has_freed, &error));
    assert_true(has_freed && size_of("2026-02.db") < bytes - 600 * CHANNELS * 2048L);
}

static void *write_two_minutes(void *is_done)
{
    for (int64_t i = 0; i < 120; i++) {
        write_flat(FEBRUARY - 60 + i, 48000, 1, -40);
        assert_ok(overview_commit(rig.overview, &error));
        if (i == 90)
            assert_ok(overview_thin(rig.overview, INT64_MIN, FEBRUARY, &error));
    }
    atomic_store((atomic_bool *)is_done, true);
    return NULL;
}

static void a_read_beside_the_writer_counts_each_second_once(void **state)
{
    (void)state;
    atomic_bool is_done = false;
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, write_two_minutes, &is_done), 0);
    double seconds = 0;
    for (bool was_done = false; !was_done; g_usleep(500)) {
        was_done = is_done;
        double now = ask_plainly(0, INT64_MAX).seconds;
        assert_true(now >= seconds && now <= 120);
        seconds = now;
    }
    pthread_join(writer, NULL);
    assert_near(seconds, 120, 0);
}

static void batches_of_two_months_can_be_filled_in_turn(void **state)
{
    (void)state;
    static struct overview_channel channel = {.totals.seconds = 1};
    CLEANUP(overview_batch_destroy)
    struct overview_batch *early = overview_batch_create(rig.overview);
    CLEANUP(overview_batch_destroy)
    struct overview_batch *late = overview_batch_create(rig.overview);
    for (int64_t i = 0; i < 800; i++) {
        channel.largest_db[0] = (float)-i / 10;
        int64_t start_s = FEBRUARY + (i % 2 ? i / 2 : -1 - i / 2);
        const struct overview_second second = {start_s, 0, 1000, 1, 16, 48000, 1, &channel};
        assert_ok(overview_batch_add(i % 2 ? late : early, &second, &error));
    }
    assert_ok(overview_batch_flush(early, &error) && overview_batch_flush(late, &error));
    assert_near(ask_plainly(0, INT64_MAX).seconds, 800, 0);
    assert_near(ask_plainly(FEBRUARY + 100, INT64_MAX).largest[0], -20.1, 0.001);
    assert_near(ask_plainly(0, FEBRUARY - 350).largest[0], -70, 0.001);
}

/* ---- Calibrations ---- */

static void note(int64_t from_s, double level_db)
{
    const struct calibration calibration = {&level_db, !isnan(level_db)};
    assert_ok(
        overview_note_calibration(rig.overview, from_s * NS_PER_S, &calibration, "dB SPL", &error));
}

static size_t calibration_count(void)
{
    CLEANUP(calibration_list_clear) struct calibration_list list = {0};
    assert_ok(overview_calibrations(rig.overview, &list, &error));
    return list.count;
}

static void each_time_is_read_under_its_own_calibration(void **state)
{
    (void)state;
    for (int64_t i = 0; i < 180; i++) {
        note(FEBRUARY + i, i < 30 ? NAN : i < 90 ? 100 : 120);
        write_flat(FEBRUARY + i, 48000, 1, i < 90 ? -40 : -60);
    }
    write_flat(FEBRUARY + DAY, 48000, 1, SPECTRAD_FLOOR_DB);
    assert_ok(overview_thin(rig.overview, INT64_MIN, INT64_MAX, &error));
    assert_int_equal(calibration_count(), 2);

    struct answer answer = ask_plainly(FEBRUARY, FEBRUARY + DAY);
    assert_near(answer.largest[7], 60, 0.01);
    assert_near(answer.mean[7], 63.01, 0.02);
    assert_near(answer.levels.values[READING_LAEQ], 60, 0.001);
    answer = ask(FEBRUARY, FEBRUARY + DAY, 0, 48000, &(struct calibration){0});
    assert_near(answer.largest[7], -40, 0.01);
    assert_near(ask_plainly(FEBRUARY + DAY, INT64_MAX).largest[7], SPECTRAD_FLOOR_DB, 0);
}

/* ---- Events ---- */

static void put_event(uint64_t id, const char *rule, double start_s, double end_s, int64_t keep_s)
{
    const struct event event = {id, rule, "yard", 1, !isnan(end_s), start_s, end_s, -20};
    assert_ok(overview_put_event(rig.overview, &event, keep_s, &error));
}

/* The ids that a query finds, as the digits of one number. */
static uint64_t found_ids(const char *rule, double from_s, double to_s, uint64_t limit)
{
    struct event *events;
    size_t count;
    const struct event_query query = {NULL, rule, from_s, to_s, limit};
    assert_ok(overview_find_events(rig.overview, "yard", &query, &events, &count, &error));
    uint64_t digits = 0;
    for (size_t i = 0; i < count; i++)
        digits = 10 * digits + events[i].id;
    free(events);
    return digits;
}

static void events_are_found_across_months_and_expire_by_the_longer_keep(void **state)
{
    (void)state;
    put_event(1, "hum", FEBRUARY - 40 * DAY, FEBRUARY + 5, 0);
    put_event(3, "it's", FEBRUARY + 10, FEBRUARY + 11, 0);
    put_event(2, "hum", FEBRUARY - 10, FEBRUARY - 9, 1000);
    put_event(4, "hum", FEBRUARY + 20, NAN, 0);
    write_seconds(FEBRUARY + 20, 7);
    assert_int_equal(found_ids(NULL, -INFINITY, INFINITY, UINT64_MAX), 1234);
    assert_int_equal(found_ids(NULL, -INFINITY, INFINITY, 3), 234);
    assert_int_equal(found_ids("it's", -INFINITY, INFINITY, 9), 3);
    assert_int_equal(found_ids(NULL, FEBRUARY, FEBRUARY + 20, 9), 13);
    assert_int_equal(found_ids(NULL, FEBRUARY + 90 * DAY, INFINITY, 9), 4);

    stop();
    start();
    assert_ok(overview_end_open_events(rig.overview, &error));
    assert_int_equal(found_ids(NULL, FEBRUARY + 27, INFINITY, 9), 4);
    assert_int_equal(found_ids(NULL, FEBRUARY + 27.1, INFINITY, 9), 0);

    assert_ok(
        overview_expire_events(rig.overview, INT64_MIN, INT64_MAX, FEBRUARY + 115, 100, &error));
    assert_int_equal(found_ids(NULL, -INFINITY, INFINITY, 9), 24);
    assert_int_equal(size_of("2025-12.db"), -1);
    assert_ok(overview_erase(rig.overview, INT64_MIN, INT64_MAX, &error));
    assert_int_equal(found_ids(NULL, -INFINITY, INFINITY, 9), 24);
    assert_ok(overview_erase_events(rig.overview, -INFINITY, INFINITY, &error));

    stop();
    start();
    uint64_t id;
    assert_ok(overview_last_event_id(rig.overview, &id, &error));
    assert_true(id >= 4 && found_ids(NULL, -INFINITY, INFINITY, 9) == 0);
}

/* ---- Damage ---- */

static void overwrite(const char *name, long from)
{
    FILE *file = fopen(path_of(name), "r+");
    assert_int_equal(fseek(file, from, SEEK_SET), 0);
    for (int64_t left = size_of(name) - from; left > 0; left--)
        fputc('x', file);
    assert_int_equal(fclose(file), 0);
}

static void damage_the_header(void)
{
    overwrite("2026-02.db", 0);
}

static void damage_the_later_pages(void)
{
    overwrite("2026-02.db", 16384);
}

static void damage_the_rows(void)
{
    run_sql("2026-02.db", "UPDATE channels_86400 SET levels = x'00';"
                          "UPDATE channels_15 SET histogram = x'ffff0101ff'");
}

static void drop_a_table(void)
{
    run_sql("2026-02.db", "DROP TABLE periods_86400");
}

static void a_damaged_month_is_set_aside_and_the_others_go_on(void **state)
{
    (void)state;
    void (*const damages[])(void) = {damage_the_header, damage_the_later_pages, damage_the_rows,
                                     drop_a_table};
    write_seconds(FEBRUARY - 20, 20);
    for (int round = 0; round < 2 * (int)COUNT_OF(damages); round++) {
        write_seconds(FEBRUARY, 20);
        assert_ok(overview_flush(rig.overview, &error));
        damages[round / 2]();
        rig.count = 20;
        if (round % 2) { /* it is the writer that finds it */
            write_flat(FEBRUARY + 30, 48000, CHANNELS, -40);
            assert_ok(overview_flush(rig.overview, &error));
        } else {
            ask_plainly(0, INT64_MAX);
        }
        g_autofree char *aside = g_strdup_printf("2026-02.db.damaged-%d", round + 1);
        assert_true(size_of(aside) > 0);
        check_span(0, FEBRUARY + 30);
    }
}

static atomic_int reads_until_failure;

static ssize_t read_or_fail(int fd, void *bytes, size_t count, off64_t offset)
{
    if (--reads_until_failure != 0)
        return pread64(fd, bytes, count, offset);
    errno = EIO;
    return -1;
}

/* SQLite is built with one of the two calls. NULL puts its own back. */
static void replace_reads(sqlite3_syscall_ptr call)
{
    sqlite3_vfs *files = sqlite3_vfs_find(NULL);
    const char *name = files->xGetSystemCall(files, "pread64") ? "pread64" : "pread";
    assert_int_equal(files->xSetSystemCall(files, name, call), SQLITE_OK);
}

/* Each read fails in its turn, of the database and of its log. */
static void a_failed_read_of_the_disk_is_not_damage(void **state)
{
    (void)state;
    write_seconds(FEBRUARY, 20);
    assert_ok(overview_flush(rig.overview, &error));
    write_seconds(FEBRUARY + 20, 20);
    assert_ok(overview_commit(rig.overview, &error));
    replace_reads((sqlite3_syscall_ptr)read_or_fail);
    int failures = 0;
    for (int turn = 1; reads_until_failure <= 0; turn++) {
        reads_until_failure = turn;
        struct overview_extent extent;
        failures += !overview_extent(rig.overview, &extent, &error);
    }
    replace_reads(NULL);
    assert_int_equal(size_of("2026-02.db.damaged-1"), -1);
    assert_true(failures >= 3);
    assert_non_null(strstr(error.message, "Input/output error"));
    check_all();
}

static void an_event_without_a_rule_is_damage_and_is_not_counted(void **state)
{
    (void)state;
    put_event(1, "hum", FEBRUARY - 10, FEBRUARY - 9, 0);
    put_event(2, "hum", FEBRUARY, FEBRUARY + 1, 0);
    assert_ok(overview_flush(rig.overview, &error));
    run_sql("2026-02.db", "UPDATE events SET rule = NULL");
    g_autoptr(GArray) counts = g_array_new(false, false, sizeof(struct event_count));
    assert_ok(overview_count_events(rig.overview, counts, &error));
    assert_int_equal(counts->len, 1);
    assert_string_equal(g_array_index(counts, struct event_count, 0).rule, "hum");
    assert_true(size_of("2026-02.db.damaged-1") > 0);
}

static void a_newer_month_is_left_alone(void **state)
{
    (void)state;
    write_seconds(FEBRUARY - 5, 10);
    assert_ok(overview_flush(rig.overview, &error));
    run_sql("2026-02.db", "PRAGMA user_version = 2");
    g_autofree char *before = NULL, *after = NULL;
    size_t size, size_after;
    assert_true(g_file_get_contents(path_of("2026-02.db"), &before, &size, NULL));

    assert_near(ask_plainly(0, INT64_MAX).seconds, 5, 0);
    const struct overview_second second = {.start_s = FEBRUARY + 9, .seconds = 1};
    assert_false(overview_write(rig.overview, &second, &error));
    assert_int_equal(error.code, SPECTRAD_ERROR_UNSUPPORTED);
    assert_ok(overview_expire(rig.overview, INT64_MIN, INT64_MAX, &error));
    assert_true(g_file_get_contents(path_of("2026-02.db"), &after, &size_after, NULL));
    assert_int_equal(size_after, size);
    assert_memory_equal(after, before, size);
}

static void calibrations_and_ids_outlive_any_one_database(void **state)
{
    (void)state;
    note(FEBRUARY - 50, 100);
    put_event(1234, "hum", FEBRUARY, FEBRUARY + 1, 0);
    note(FEBRUARY + 2, 110);
    write_seconds(FEBRUARY + 2, 1);
    const char *names[] = {"ledger.db", "2026-02.db"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        stop();
        overwrite(names[i], 0);
        start();
        uint64_t id;
        assert_ok(overview_last_event_id(rig.overview, &id, &error));
        assert_true(id >= 1234);
        assert_int_equal(calibration_count(), 2);
    }
}

static void a_month_that_is_deleted_while_being_written_is_begun_again(void **state)
{
    (void)state;
    write_seconds(FEBRUARY, 5);
    assert_int_equal(remove(path_of("2026-02.db")), 0);
    rig.count = 0;
    write_seconds(FEBRUARY + 5, 5);
    check_all();
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(any_span_agrees_with_the_model_whatever_was_done),
        TEST(a_change_of_format_is_spanned_in_the_bands_asked_for),
        TEST(a_tone_keeps_its_frequency_in_another_rates_bands),
        TEST(old_seconds_become_minutes_no_faster_than_twice_the_clock),
        TEST(times_around_1970_are_stored_and_impossible_ones_refused),
        TEST(making_room_shrinks_the_file_step_by_step),
        TEST(no_more_goes_for_room_while_a_reader_keeps_the_file_from_shrinking),
        TEST(a_read_beside_the_writer_counts_each_second_once),
        TEST(batches_of_two_months_can_be_filled_in_turn),
        TEST(each_time_is_read_under_its_own_calibration),
        TEST(events_are_found_across_months_and_expire_by_the_longer_keep),
        TEST(a_damaged_month_is_set_aside_and_the_others_go_on),
        TEST(a_failed_read_of_the_disk_is_not_damage),
        TEST(an_event_without_a_rule_is_damage_and_is_not_counted),
        TEST(a_newer_month_is_left_alone),
        TEST(calibrations_and_ids_outlive_any_one_database),
        TEST(a_month_that_is_deleted_while_being_written_is_begun_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
