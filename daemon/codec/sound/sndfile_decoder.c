/* Decodes uncompressed sound and FLAC, through libsndfile. */
#include "base/error.h"
#include "base/macros.h"
#include "codec/sound/sound_decoder.h"
#include "codec/sound/sound_layout.h"

#include <pthread.h>
#include <sndfile.h>
#include <stdlib.h>

struct sndfile_decoder {
    struct sound_decoder common;
    struct byte_view content;             /* what the library is shown */
    struct header_patch length, encoding; /* corrections to the header that it reads */
    SNDFILE *file;
    SF_INFO info;
    uint64_t last_frame_byte; /* of FLAC; else 0 */
};

/* libsndfile keeps the cause of a failed open in one variable for the whole process. */
static pthread_mutex_t open_lock = PTHREAD_MUTEX_INITIALIZER;

static sf_count_t content_size(void *decoder)
{
    return (sf_count_t)((struct sndfile_decoder *)decoder)->content.size;
}

static sf_count_t content_seek(sf_count_t offset, int whence, void *decoder)
{
    return byte_view_seek(&((struct sndfile_decoder *)decoder)->content, offset, whence);
}

static sf_count_t content_tell(void *decoder)
{
    return (sf_count_t)((struct sndfile_decoder *)decoder)->content.position;
}

static sf_count_t content_read(void *bytes, sf_count_t count, void *user)
{
    struct sndfile_decoder *decoder = user;
    uint64_t first = decoder->content.position;
    size_t got = byte_view_read(&decoder->content, bytes, (size_t)count);
    header_patch_apply(&decoder->length, first, bytes, got);
    header_patch_apply(&decoder->encoding, first, bytes, got);
    return (sf_count_t)got;
}

static bool explain_refusal(const char *name, spectrad_error *error)
{
    if (sf_error(NULL) == SF_ERR_UNRECOGNISED_FORMAT)
        return fail(error, SPECTRAD_ERROR_UNSUPPORTED, "libsndfile does not know %s", name);
    return fail(
        error, SPECTRAD_ERROR_INVALID,
        "%s is damaged, truncated within its header, or in an encoding that cannot be read (%s); "
        "copy it again, or export it as WAV of at most 32 bits",
        name, sf_strerror(NULL));
}

static bool open_content(struct sndfile_decoder *decoder, struct byte_view content,
                         spectrad_error *error)
{
    SF_VIRTUAL_IO io = {
        .get_filelen = content_size,
        .seek = content_seek,
        .read = content_read,
        .tell = content_tell,
    };
    if (decoder->file)
        sf_close(decoder->file);
    decoder->content = content;
    pthread_mutex_lock(&open_lock);
    decoder->file = sf_open_virtual(&io, SFM_READ, &decoder->info, decoder);
    bool opened = decoder->file || explain_refusal(decoder->common.name, error);
    pthread_mutex_unlock(&open_lock);
    return opened;
}

/* The bytes of one channel's sample, or 0 if a sample cannot be decoded without those before it. */
static unsigned plain_sample_bytes(const SF_INFO *info)
{
    switch (info->format & SF_FORMAT_SUBMASK) {
    case SF_FORMAT_PCM_S8:
    case SF_FORMAT_PCM_U8:
    case SF_FORMAT_ULAW:
    case SF_FORMAT_ALAW:
        return 1;
    case SF_FORMAT_PCM_16:
        return 2;
    case SF_FORMAT_PCM_24:
        return 3;
    case SF_FORMAT_PCM_32:
    case SF_FORMAT_FLOAT:
        return 4;
    case SF_FORMAT_DOUBLE:
        return 8;
    default:
        return 0;
    }
}

static bool seek_sample(struct sound_decoder *common, uint64_t sample)
{
    SNDFILE *file = ((struct sndfile_decoder *)common)->file;
    return sf_seek(file, (sf_count_t)sample, SEEK_SET) == (sf_count_t)sample;
}

/* Opens the samples alone, as raw sound. That can have any length, while a header's field may be
 * too small for the true one. */
static bool reopen_without_header(struct sndfile_decoder *decoder, struct byte_view sound,
                                  spectrad_error *error)
{
    bool is_swapped = sf_command(decoder->file, SFC_RAW_DATA_NEEDS_ENDSWAP, NULL, 0);
    bool is_big_endian = is_swapped != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    decoder->length = decoder->encoding = (struct header_patch){0};
    decoder->info.format = SF_FORMAT_RAW | (decoder->info.format & SF_FORMAT_SUBMASK) |
                           (is_big_endian ? SF_ENDIAN_BIG : SF_ENDIAN_LITTLE);
    return open_content(decoder, sound, error);
}

static bool open_by_layout(struct sndfile_decoder *decoder, const struct sound_layout *layout,
                           spectrad_error *error)
{
    decoder->length = layout->length;
    decoder->encoding = layout->encoding;
    if (!open_content(decoder, byte_view_part(&layout->content, 0, layout->decoder_bytes), error))
        return false;
    if (!layout->has_sound)
        return true;
    const SF_INFO *info = &decoder->info;
    uint64_t stride = (uint64_t)info->channels * plain_sample_bytes(info);
    if (stride > 0) {
        decoder->common.promised_length = layout->stated_bytes / stride;
        return reopen_without_header(decoder, layout->sound, error);
    }
    /* The compressed encodings of these files have a constant bit rate, or nearly. */
    double share = (double)layout->stated_bytes / (double)MAX(layout->sound.size, 1);
    decoder->common.promised_length = (uint64_t)MIN(share * (double)MAX(info->frames, 0), 0x1p62);
    return true;
}

static bool open_flac(struct sndfile_decoder *decoder, struct byte_view content,
                      spectrad_error *error)
{
    struct flac_length found = flac_length_find(&content);
    decoder->common.promised_length = found.stated;
    decoder->last_frame_byte = found.last_frame_byte;
    decoder->length = flac_length_patch(&content, found.samples);
    if (!open_content(decoder, content, error))
        return false;
    if (found.samples == 0)
        return true;
    /* The last frame is whole if its last sample can be reached. */
    if (seek_sample(&decoder->common, found.samples - 1) && sf_error(decoder->file) == 0)
        return open_content(decoder, content, error);
    decoder->length = flac_length_patch(&content, found.last_frame_sample);
    return open_content(decoder, byte_view_part(&content, 0, found.last_frame_byte), error);
}

/* Limits a truncated MIDI sample dump to the packets that it holds. libsndfile would repeat earlier
 * ones in place of those that are missing. */
static void limit_sample_dump(struct sndfile_decoder *decoder)
{
    enum { BITS_AT = 6, HEAD_BYTES = 21, PACKET_BYTES = 127 };
    uint8_t bits = 0;
    byte_view_read_at(&decoder->content, BITS_AT, &bits, 1);
    uint64_t packets =
        byte_view_part(&decoder->content, HEAD_BYTES, UINT64_MAX).size / PACKET_BYTES;
    uint64_t samples_per_packet = bits < 14 ? 60 : bits < 21 ? 40 : 30;
    decoder->common.promised_length = decoder->common.length;
    decoder->common.length = MIN(decoder->common.length, packets * samples_per_packet);
}

static bool stores_packed_s24(const struct sndfile_decoder *decoder)
{
    return (decoder->info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_RAW &&
           (decoder->info.format & SF_FORMAT_ENDMASK) == SF_ENDIAN_LITTLE;
}

static spectrad_sample_format lossless_format(const struct sndfile_decoder *decoder)
{
    switch (decoder->info.format & SF_FORMAT_SUBMASK) {
    case SF_FORMAT_PCM_S8:
    case SF_FORMAT_PCM_U8:
    case SF_FORMAT_PCM_16:
    case SF_FORMAT_ULAW:
    case SF_FORMAT_ALAW:
        return SPECTRAD_SAMPLE_S16;
    case SF_FORMAT_PCM_24:
        return stores_packed_s24(decoder) ? SPECTRAD_SAMPLE_S24 : SPECTRAD_SAMPLE_F32;
    case SF_FORMAT_PCM_32:
        return SPECTRAD_SAMPLE_S32;
    default:
        return SPECTRAD_SAMPLE_F32;
    }
}

static sf_count_t read_in_format(SNDFILE *file, struct signal_format format, void *samples,
                                 sf_count_t count)
{
    sf_count_t stride = (sf_count_t)signal_sample_bytes(&format);
    switch (format.sample_format) {
    case SPECTRAD_SAMPLE_S16:
        return sf_readf_short(file, samples, count);
    case SPECTRAD_SAMPLE_S24:
        return sf_read_raw(file, samples, count * stride) / stride;
    case SPECTRAD_SAMPLE_S32:
        return sf_readf_int(file, samples, count);
    default:
        return sf_readf_float(file, samples, count);
    }
}

/* libFLAC stops at the length, which comes from the number of the file's last frame. If it has
 * stopped before that frame, the numbers began again on the way. */
static bool has_ended_early(const struct sndfile_decoder *decoder)
{
    return decoder->content.position < decoder->last_frame_byte &&
           sf_seek(decoder->file, 0, SEEK_CUR) == decoder->info.frames;
}

static bool read_samples(struct sound_decoder *common, void *samples, uint64_t count,
                         uint64_t *decoded, spectrad_error *error)
{
    SNDFILE *file = ((struct sndfile_decoder *)common)->file;
    sf_count_t got = read_in_format(file, common->format, samples, (sf_count_t)count);
    *decoded = (uint64_t)MAX(got, 0);
    if (sf_error(file) != SF_ERR_NO_ERROR)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "%s is damaged (%s); save what is left of it with: ffmpeg -i FILE sound.flac",
                    common->name, sf_strerror(file));
    return !has_ended_early((struct sndfile_decoder *)common) ||
           fail(error, SPECTRAD_ERROR_INVALID,
                "%s is several FLAC files end to end; give them one by one, or join them with: sox "
                "FIRST.flac SECOND.flac all.flac",
                common->name);
}

static void close_decoder(struct sound_decoder *common)
{
    struct sndfile_decoder *decoder = (struct sndfile_decoder *)common;
    if (decoder->file)
        sf_close(decoder->file);
    free(decoder);
}

struct sound_decoder *sndfile_decoder_open(const struct sound_layout *layout, const char *name,
                                           spectrad_error *error)
{
    struct sndfile_decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder) {
        fail_memory(error);
        return NULL;
    }
    struct sound_decoder *common = &decoder->common;
    *common = (struct sound_decoder){.name = name, .read = read_samples, .close = close_decoder};
    const SF_INFO *info = &decoder->info;
    if (layout->is_flac ? !open_flac(decoder, layout->content, error)
                        : !open_by_layout(decoder, layout, error)) {
        close_decoder(common);
        return NULL;
    }
    common->format = (struct signal_format){
        .rate_hz = info->samplerate,
        .channels = (uint32_t)info->channels,
        .sample_format = lossless_format(decoder),
    };
    bool has_length = info->frames >= 0 && info->frames != SF_COUNT_MAX;
    common->length = has_length ? (uint64_t)info->frames : UNKNOWN_LENGTH;
    if ((info->format & SF_FORMAT_TYPEMASK) == SF_FORMAT_SDS)
        limit_sample_dump(decoder);
    common->seek =
        has_length && info->seekable && plain_sample_bytes(info) > 0 ? seek_sample : NULL;
    return common;
}
