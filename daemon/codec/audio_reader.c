#include "codec/audio_reader.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct audio_reader {
    char *path;
    int fd;
    SNDFILE *decoder;
    struct signal_format format;
};

/* libsndfile keeps the cause of a failed open in one variable for the whole process. */
static pthread_mutex_t open_lock = PTHREAD_MUTEX_INITIALIZER;

static bool open_file(struct audio_reader *reader, spectrad_error *error)
{
    /* Without O_NONBLOCK, a FIFO would hang here until it had a writer. */
    reader->fd = open(reader->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat file;
    if (reader->fd < 0 || fstat(reader->fd, &file) != 0)
        return fail_errno(error, errno == ENOENT ? SPECTRAD_ERROR_NOT_FOUND : SPECTRAD_ERROR_SYSTEM,
                          "cannot open %s", reader->path);
    if (S_ISDIR(file.st_mode))
        return fail(error, SPECTRAD_ERROR_UNSUPPORTED, "%s is a folder; name an audio file in it",
                    reader->path);
    if (!S_ISREG(file.st_mode))
        return fail(error, SPECTRAD_ERROR_UNSUPPORTED,
                    "%s is not a regular file; raw samples from a FIFO are read with pipe:PATH",
                    reader->path);
    if (file.st_size == 0)
        return fail(error, SPECTRAD_ERROR_UNSUPPORTED, "%s is empty, so it is not an audio file",
                    reader->path);
    return true;
}

static bool explain_refusal(const char *path, spectrad_error *error)
{
    if (sf_error(NULL) == SF_ERR_UNRECOGNISED_FORMAT)
        return fail(error, SPECTRAD_ERROR_UNSUPPORTED,
                    "%s is not an audio file of a known kind (WAV, FLAC, Ogg, Opus, MP3, AIFF and "
                    "the like); convert M4A, WebM and others with: ffmpeg -i FILE sound.flac",
                    path);
    return fail(error, SPECTRAD_ERROR_INVALID,
                "%s is damaged, or in an encoding that needs converting with ffmpeg: %s", path,
                sf_strerror(NULL));
}

static spectrad_sample_format lossless_format(const SF_INFO *info)
{
    switch (info->format & SF_FORMAT_SUBMASK) {
    case SF_FORMAT_PCM_S8:
    case SF_FORMAT_PCM_U8:
    case SF_FORMAT_PCM_16:
    case SF_FORMAT_ULAW:
    case SF_FORMAT_ALAW:
        return SPECTRAD_SAMPLE_S16;
    default:
        return SPECTRAD_SAMPLE_F32;
    }
}

static bool open_decoder(struct audio_reader *reader, SF_INFO *info, spectrad_error *error)
{
    /* libsndfile closes the descriptor of a file that it refuses even when told not to. */
    int copy = fcntl(reader->fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0 || lseek(reader->fd, 0, SEEK_SET) != 0) {
        fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot read %s", reader->path);
        if (copy >= 0)
            close(copy);
        return false;
    }
    pthread_mutex_lock(&open_lock);
    reader->decoder = sf_open_fd(copy, SFM_READ, info, SF_TRUE);
    bool opened = reader->decoder || explain_refusal(reader->path, error);
    pthread_mutex_unlock(&open_lock);
    return opened;
}

struct audio_reader *audio_reader_open(const char *path, spectrad_error *error)
{
    struct audio_reader *reader = calloc(1, sizeof *reader);
    if (!reader || !(reader->path = strdup(path))) {
        free(reader);
        fail_memory(error);
        return NULL;
    }
    SF_INFO info = {0};
    if (!open_file(reader, error) || !open_decoder(reader, &info, error)) {
        audio_reader_close(&reader);
        return NULL;
    }
    reader->format = (struct signal_format){
        .rate_hz = info.samplerate,
        .channels = (uint32_t)info.channels,
        .sample_format = lossless_format(&info),
    };
    return reader;
}

void audio_reader_close(struct audio_reader **handle)
{
    struct audio_reader *reader = *handle;
    if (!reader)
        return;
    if (reader->decoder)
        sf_close(reader->decoder);
    if (reader->fd >= 0)
        close(reader->fd);
    free(reader->path);
    free(reader);
    *handle = NULL;
}

struct signal_format audio_reader_format(const struct audio_reader *reader)
{
    return reader->format;
}

bool audio_reader_read(struct audio_reader *reader, void *samples, uint64_t count,
                       uint64_t *decoded, spectrad_error *error)
{
    sf_count_t got = reader->format.sample_format == SPECTRAD_SAMPLE_S16
                         ? sf_readf_short(reader->decoder, samples, (sf_count_t)count)
                         : sf_readf_float(reader->decoder, samples, (sf_count_t)count);
    *decoded = got > 0 ? (uint64_t)got : 0;
    if (got <= 0 && sf_error(reader->decoder) != SF_ERR_NO_ERROR)
        return fail(error, SPECTRAD_ERROR_INVALID, "%s is damaged: %s", reader->path,
                    sf_strerror(reader->decoder));
    return true;
}

/* A new decoder serves where seeking does not: in GSM and G.721, and after damage. */
bool audio_reader_rewind(struct audio_reader *reader, spectrad_error *error)
{
    if (reader->decoder)
        sf_close(reader->decoder);
    reader->decoder = NULL;
    SF_INFO info = {0};
    if (!open_decoder(reader, &info, error))
        return false;
    if (info.samplerate == reader->format.rate_hz &&
        (uint32_t)info.channels == reader->format.channels)
        return true;
    sf_close(reader->decoder);
    reader->decoder = NULL;
    return fail(error, SPECTRAD_ERROR_INVALID,
                "%s was rewritten with another rate or channel count", reader->path);
}
