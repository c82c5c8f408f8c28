/* Lengths and seeking agree, to the bit, with reading a file from its start. */
#include "base/macros.h"
#include "codec/sound/sound_file.h"

#include <math.h>
#include <setjmp.h>
#include <sndfile.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { LENGTH = 70001, PIECE = 1500 };

static FILE *write_sweep(int format)
{
    FILE *file = tmpfile();
    SF_INFO info = {.samplerate = 48000, .channels = 2, .format = format};
    SNDFILE *writer = sf_open_fd(dup(fileno(file)), SFM_WRITE, &info, SF_TRUE);
    assert_non_null(writer);
    for (int i = 0; i < LENGTH; i++) {
        float pair[] = {(float)(0.5 * sin(1e-5 * i * i)), (float)(0.25 * sin(0.3 * i))};
        assert_int_equal(sf_writef_float(writer, pair, 1), 1);
    }
    sf_close(writer);
    return file;
}

static uint64_t read_some(struct sound_file *reader, void *samples, uint64_t count)
{
    uint64_t decoded;
    assert_true(sound_file_read(reader, samples, count, &decoded, NULL));
    return decoded;
}

static void check_kind(int format, spectrad_sample_format sample_format)
{
    FILE *file = write_sweep(format);
    struct sound_file *reader = sound_file_open_stream(file, NULL, NULL, NULL);
    assert_non_null(reader);
    assert_int_equal(sound_file_format(reader).sample_format, sample_format);
    size_t stride = 2 * spectrad_sample_bytes(sample_format);
    unsigned char *whole = calloc(LENGTH + 1, stride), *piece = calloc(PIECE, stride);
    assert_int_equal(read_some(reader, whole, LENGTH + 1), LENGTH);

    uint64_t length;
    assert_true(sound_file_seek(reader, 7, NULL, NULL));
    assert_true(sound_file_length(reader, NULL, &length, NULL));
    assert_int_equal(length, LENGTH);
    assert_int_equal(read_some(reader, piece, PIECE), PIECE);
    assert_memory_equal(piece, whole + 7 * stride, PIECE * stride);

    const uint64_t starts[] = {40000, 1152, LENGTH, 0, LENGTH - 1, 4095, 4095 + PIECE, 69000};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        uint64_t count = MIN(PIECE, LENGTH - starts[i]);
        assert_true(sound_file_seek(reader, starts[i], NULL, NULL));
        assert_int_equal(read_some(reader, piece, PIECE), count);
        assert_memory_equal(piece, whole + starts[i] * stride, count * stride);
    }
    assert_false(sound_file_seek(reader, LENGTH + 1, NULL, NULL));
    free(whole);
    free(piece);
    sound_file_close(&reader);
    fclose(file);
}

static void lossless_files_seek_exactly(void **state)
{
    (void)state;
    check_kind(SF_FORMAT_WAV | SF_FORMAT_PCM_16, SPECTRAD_SAMPLE_S16);
    check_kind(SF_FORMAT_WAV | SF_FORMAT_PCM_24, SPECTRAD_SAMPLE_S24);
    check_kind(SF_FORMAT_RF64 | SF_FORMAT_PCM_32, SPECTRAD_SAMPLE_S32);
    check_kind(SF_FORMAT_AIFF | SF_FORMAT_PCM_24, SPECTRAD_SAMPLE_F32);
    check_kind(SF_FORMAT_FLAC | SF_FORMAT_PCM_16, SPECTRAD_SAMPLE_S16);
}

static void lossy_files_seek_exactly(void **state)
{
    (void)state;
    check_kind(SF_FORMAT_OGG | SF_FORMAT_VORBIS, SPECTRAD_SAMPLE_F32);
    check_kind(SF_FORMAT_OGG | SF_FORMAT_OPUS, SPECTRAD_SAMPLE_F32);
#ifdef SNDFILE_WRITES_MP3
    check_kind(SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III, SPECTRAD_SAMPLE_F32);
#endif
}

static bool give_up(void *user, spectrad_error *error)
{
    (void)user;
    error->code = SPECTRAD_ERROR_TIMEOUT;
    return false;
}

static void a_long_seek_can_be_stopped(void **state)
{
    (void)state;
    FILE *file = write_sweep(SF_FORMAT_WAV | SF_FORMAT_IMA_ADPCM);
    struct sound_file *reader = sound_file_open_stream(file, NULL, NULL, NULL);
    spectrad_error error;
    assert_false(sound_file_seek(reader, LENGTH, &(struct progress){.go_on = give_up}, &error));
    assert_int_equal(error.code, SPECTRAD_ERROR_TIMEOUT);
    sound_file_close(&reader);
    fclose(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lossless_files_seek_exactly),
        cmocka_unit_test(lossy_files_seek_exactly),
        cmocka_unit_test(a_long_seek_can_be_stopped),
    };
    cmocka_set_skip_filter(getenv("CMOCKA_SKIP_FILTER")); /* for tools/arm64 */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
