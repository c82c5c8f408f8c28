/* The tasks, in FFmpeg's child, that read a file's first sound track. Each is one pass over the
 * packets from the start.
 *
 * FFmpeg skips what it cannot read, which would shift all later sound in time. So a pass notes the
 * first fault and gives no sound beyond it. If more sound follows the fault, the file is reported
 * as damaged. If none does, the file was only cut short, or ends in tags. */
#include "base/error.h"
#include "base/macros.h"
#include "base/text.h"
#include "codec/ffmpeg/child.h"
#include "codec/ffmpeg/cut_length.h"
#include "codec/ffmpeg/sound_frames.h"

#include <libavutil/intreadwrite.h>

#define CONVERT "ffmpeg -i FILE sound.flac"
#define UNKNOWN_KIND                                                                               \
    "is not an audio file of a known kind: give WAV, FLAC, MP3, M4A, Ogg, WebM, a video, or "      \
    "another recording that ffmpeg plays"

/* A smaller jump in the packets' times may be an encoder's jitter, and is not taken for a loss. */
#define TIME_SLACK_S 0.1

enum {
    READ_BYTES = 1 << 16,
    CONVINCING_FRAMES = 4, /* random bytes may pass for one frame, but hardly for this many */
    /* After this many packets that decode to one length, a counting pass stops decoding their
     * like. */
    STEADY_PACKETS = 4,
    MOST_FAILED_READS = 100, /* in a row at one place */
    PACKETS_PER_PROGRESS = 256,
    GUESS_BYTES = 1 << 21,  /* within which a guess at the container must prove right */
    PADDING_SAMPLES = 3072, /* by which a header may overstate a whole file */
};

enum pass_kind { PASS_DESCRIBE, PASS_COUNT, PASS_DECODE };

struct sound_fault {
    char reason[200]; /* empty while there is none */
    bool is_at_end;
};

struct sound_pass {
    enum pass_kind kind;
    uint64_t first_sent; /* UINT64_MAX to send none */
    spectrad_error *error;

    /* Joined MP3 files are read part by part; any other file is one part. */
    uint64_t part_start, next_part_start, position;
    bool has_hit_end;
    AVIOContext *bytes;
    const AVInputFormat *container;
    bool is_guess; /* FFmpeg is not sure of the container */
    AVFormatContext *demuxer;
    AVStream *track;
    bool has_only_other_tracks;
    AVCodecContext *decoder;
    AVPacket *packet, *next_packet;
    AVFrame *frame;
    double due_s;  /* the time that the next Ogg packet should have; 0 if any will do */
    double lead_s; /* of a transport stream's latest time over the sound before it */
    bool has_lead;

    struct {
        SwrContext *context; /* NULL while the frames have the first one's rate */
        int from_hz;
        AVFrame *shape, *frame; /* its output: what to make, and what it made */
    } resampler;

    struct sound_description sound;
    uint64_t samples, frames, part_frames, promised;

    struct sound_fault fault;
    struct sound_fault
        /* Packets are read one ahead, so a demuxer's fault waits here until the one before is
         * decoded. */
        demuxer_fault;
    unsigned frames_after_fault;

    struct {
        unsigned packets;
        uint64_t samples;
        int64_t duration;
    } steady;
    bool has_skipped, was_cut;
};

/* The file's length, kept for later tasks once a pass has reached the end. */
static struct sound_length known_length;

/* ---- The container ------------------------------------------------------------------------- */

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

#define CONTAINER_IS(pass, ...)                                                                    \
    is_among((pass)->container->name, (const char *[]){__VA_ARGS__, NULL})
#define MP4 "mov,mp4,m4a,3gp,3g2,mj2"

/* Whether the container is a bare stream of frames, as in a broadcast. Such a file may be cut from
 * anywhere, so it may start and stop within a frame. */
static bool is_frame_stream(const struct sound_pass *pass)
{
    return CONTAINER_IS(pass, "mp3", "aac", "loas", "ac3", "eac3", "dts", "mpeg", "mpegts");
}

static int read_bytes(void *user, uint8_t *bytes, int count)
{
    struct sound_pass *pass = user;
    if (pass->kind == PASS_DESCRIBE && pass->is_guess && pass->position > GUESS_BYTES)
        return AVERROR_EOF;
    size_t got = ffmpeg_file_read(pass->part_start + pass->position, bytes, (size_t)count);
    pass->position += got;
    pass->has_hit_end = pass->has_hit_end || got == 0;
    return got > 0 ? (int)got : AVERROR_EOF;
}

static int64_t seek_bytes(void *user, int64_t offset, int whence)
{
    struct sound_pass *pass = user;
    int64_t size = (int64_t)(ffmpeg_file_size() - pass->part_start);
    if (whence == AVSEEK_SIZE)
        return size;
    if (whence != SEEK_SET || offset < 0)
        return AVERROR(EINVAL);
    pass->position = (uint64_t)offset;
    return offset;
}

static int refuse_to_open(AVFormatContext *demuxer, AVIOContext **bytes, const char *url, int flags,
                          AVDictionary **options)
{
    (void)demuxer, (void)bytes, (void)url, (void)flags, (void)options;
    return AVERROR(EPERM);
}

static bool begins_with(const char *signature)
{
    char bytes[16] = {0};
    ffmpeg_file_read(0, bytes, sizeof bytes);
    return strncmp(bytes, signature, strlen(signature)) == 0;
}

/* Names the file if it is something that people mistake for a recording. Otherwise NULL. */
static const char *foreign_kind(const struct sound_pass *pass)
{
    char start[FILE_SIGNATURE_BYTES] = {0};
    ffmpeg_file_read(0, start, sizeof start);
    if (file_kind_describe(start))
        return file_kind_describe(start);
    if (begins_with("#EXTM3U") || begins_with("[playlist]"))
        return "a playlist";
    if (begins_with("MThd"))
        return "a MIDI score";
    if (!pass->container)
        return NULL;
    if (CONTAINER_IS(pass, "hls", "dash", "concat", "imf", "sdp"))
        return "a playlist";
    if (CONTAINER_IS(pass, "libopenmpt", "libmodplug", "libgme", "sbg"))
        return "a score for a synthesizer";
    return NULL;
}

static bool fail_out_of_memory(const struct sound_pass *pass)
{
    return fail(pass->error, SPECTRAD_ERROR_LIMIT,
                "needs more memory to decode than FFmpeg is given; convert it with: " CONVERT);
}

static bool probe_container(struct sound_pass *pass)
{
    /* Before version 5, FFmpeg takes the container without const. */
    int score = av.av_probe_input_buffer2(pass->bytes, (void *)&pass->container, "", NULL, 0, 0);
    const char *foreign = foreign_kind(pass);
    if (foreign)
        return fail(pass->error, SPECTRAD_ERROR_UNSUPPORTED,
                    "is %s, not an audio file: give the recording itself, such as WAV, MP3 or M4A",
                    foreign);
    pass->is_guess = score <= AVPROBE_SCORE_RETRY;
    /* The probe misses some excerpts of an MP3 stream, and sees headerless AMR in noise. In both
     * cases, try MP3. */
    if (score <= 0 || CONTAINER_IS(pass, "amrnb", "amrwb")) {
        pass->container = av.av_find_input_format("mp3");
        pass->is_guess = true;
    }
    return pass->container || fail(pass->error, SPECTRAD_ERROR_UNSUPPORTED, UNKNOWN_KIND);
}

static struct sound_pass *current_pass;

static void note_demuxer_fault(struct sound_pass *pass, const char *reason)
{
    if (*pass->demuxer_fault.reason)
        return;
    text_append(pass->demuxer_fault.reason, sizeof pass->demuxer_fault.reason, "%s", reason);
    pass->demuxer_fault.is_at_end = pass->has_hit_end;
}

static void handle_demuxer_log(void *context, int level, const char *text)
{
    if (level <= AV_LOG_ERROR && context == current_pass->demuxer)
        note_demuxer_fault(current_pass, text);
}

static bool explain_header(const struct sound_pass *pass, int code)
{
    if (code == AVERROR(ENOMEM))
        return fail_out_of_memory(pass);
    const char *reason =
        *pass->demuxer_fault.reason ? pass->demuxer_fault.reason : ffmpeg_error_text(code);
    if (strstr(reason, "moov atom not found"))
        return fail(pass->error, SPECTRAD_ERROR_INVALID,
                    "is truncated: this MP4 or M4A lacks its index (moov), without which no sound "
                    "can be found; copy it again, or rebuild the index with a tool like untrunc");
    return fail(pass->error, SPECTRAD_ERROR_INVALID,
                "is truncated or damaged within its %s header (%s); copy it again",
                pass->container->name, reason);
}

static bool open_part(struct sound_pass *pass)
{
    pass->part_start = pass->next_part_start;
    pass->position = pass->part_frames = pass->steady.packets = 0;
    uint8_t *buffer = av.av_malloc(READ_BYTES);
    if (buffer)
        pass->bytes =
            av.avio_alloc_context(buffer, READ_BYTES, 0, pass, read_bytes, NULL, seek_bytes);
    if (!pass->bytes || !(pass->demuxer = av.avformat_alloc_context()))
        return fail_out_of_memory(pass);
    if (!pass->container && !probe_container(pass))
        return false;
    /* If it could seek, FFmpeg would read the last pages for a length, and report their faults
     * before the sound that precedes them. */
    if (CONTAINER_IS(pass, "ogg"))
        pass->bytes->seekable = 0;
    pass->demuxer->pb = pass->bytes;
    pass->demuxer->io_open = refuse_to_open;
    int code = av.avformat_open_input(&pass->demuxer, "", (void *)pass->container, NULL);
    if (code < 0)
        return pass->part_start > 0 || explain_header(pass, code);
    pass->has_hit_end = false;
    /* Errors logged while opening lose no sound, and are forgotten. The exception is a bad
     * checksum, because the Ogg demuxer reads the first sound as it opens. */
    if (!strstr(pass->demuxer_fault.reason, "CRC mismatch"))
        pass->demuxer_fault = (struct sound_fault){0};
    return true;
}

static void close_part(struct sound_pass *pass)
{
    av.avcodec_free_context(&pass->decoder);
    av.avformat_close_input(&pass->demuxer);
    if (pass->bytes)
        av.av_free(pass->bytes->buffer);
    av.avio_context_free(&pass->bytes);
    pass->track = NULL;
}

/* Some containers name their tracks only as the packets come. */
static void choose_track(struct sound_pass *pass)
{
    const AVFormatContext *demuxer = pass->demuxer;
    for (unsigned i = 0; !pass->track && i < demuxer->nb_streams; i++) {
        if (demuxer->streams[i]->codecpar->codec_type == AVMEDIA_TYPE_AUDIO)
            pass->track = demuxer->streams[i];
    }
    for (unsigned i = 0; i < demuxer->nb_streams; i++) {
        AVStream *stream = demuxer->streams[i];
        bool is_video = stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO;
        if (stream != pass->track && (pass->track || is_video))
            stream->discard = AVDISCARD_ALL;
    }
}

/* ---- Faults -------------------------------------------------------------------------------- */

static bool can_be_first_fault(const struct sound_pass *pass)
{
    return !*pass->fault.reason && (pass->part_frames > 0 || !is_frame_stream(pass));
}

static void note_fault(struct sound_pass *pass, const char *reason)
{
    if (!can_be_first_fault(pass))
        return;
    text_append(pass->fault.reason, sizeof pass->fault.reason, "%s", reason);
    pass->fault.is_at_end = pass->has_hit_end;
}

static void adopt_demuxer_fault(struct sound_pass *pass)
{
    if (can_be_first_fault(pass))
        pass->fault = pass->demuxer_fault;
    *pass->demuxer_fault.reason = '\0';
}

static double seconds_so_far(const struct sound_pass *pass)
{
    return pass->samples ? (double)pass->samples / pass->sound.rate_hz : 0;
}

static bool fail_damaged(const struct sound_pass *pass)
{
    return fail(pass->error, SPECTRAD_ERROR_INVALID,
                "is damaged at %.2f s (%s); save the rest of its sound with: " CONVERT,
                seconds_so_far(pass), pass->fault.reason);
}

/* ---- Samples ------------------------------------------------------------------------------- */

static spectrad_sample_format lossless_format(const struct sound_pass *pass)
{
    const int float_bits = 24;
    int bits = pass->decoder->bits_per_raw_sample;
    switch (av.av_get_packed_sample_fmt(pass->frame->format)) {
    case AV_SAMPLE_FMT_U8:
    case AV_SAMPLE_FMT_S16:
        return SPECTRAD_SAMPLE_S16;
    case AV_SAMPLE_FMT_S32:
        return bits > 0 && bits <= float_bits ? SPECTRAD_SAMPLE_F32 : SPECTRAD_SAMPLE_S32;
    default:
        return SPECTRAD_SAMPLE_F32;
    }
}

static void add_samples(struct sound_pass *pass, const AVFrame *frame)
{
    uint64_t end = pass->samples + (uint64_t)frame->nb_samples;
    if (pass->first_sent < end)
        ffmpeg_send_frame(&pass->sound, frame,
                          MAX(pass->first_sent, pass->samples) - pass->samples);
    pass->samples = end;
}

/* NULL drains the resampler. */
static bool add_resampled(struct sound_pass *pass, const AVFrame *frame)
{
    AVFrame *out = pass->resampler.frame;
    av.av_frame_unref(out);
    out->format = pass->resampler.shape->format;
    out->sample_rate = (int)pass->sound.rate_hz;
    COPY_CHANNELS(out, pass->resampler.shape);
    int code = av.swr_convert_frame(pass->resampler.context, out, frame);
    if (code < 0)
        return fail(
            pass->error, SPECTRAD_ERROR_INVALID,
            "changes its rate at %.2f s, and cannot be resampled (%s); convert it with: " CONVERT,
            seconds_so_far(pass), ffmpeg_error_text(code));
    add_samples(pass, out);
    return true;
}

static bool end_resampling(struct sound_pass *pass)
{
    bool is_drained = !pass->resampler.context || add_resampled(pass, NULL);
    av.swr_free(&pass->resampler.context);
    return is_drained;
}

/* Each link of an Ogg chain may have its own rate. As in the ffmpeg command, all are resampled to
 * the first link's. */
static bool add_frame(struct sound_pass *pass, const AVFrame *frame)
{
    AVFrame *shape = pass->resampler.shape;
    if ((frame->sample_rate != pass->resampler.from_hz ||
         CHANNELS_OF(frame) != CHANNELS_OF(shape)) &&
        !end_resampling(pass))
        return false;
    if ((uint32_t)frame->sample_rate == pass->sound.rate_hz) {
        add_samples(pass, frame);
        return true;
    }
    if (!pass->resampler.context && !(pass->resampler.context = av.swr_alloc()))
        return fail_out_of_memory(pass);
    pass->resampler.from_hz = frame->sample_rate;
    shape->format = frame->format;
    COPY_CHANNELS(shape, frame);
    return add_resampled(pass, frame);
}

static bool take_frame(struct sound_pass *pass)
{
    const AVFrame *frame = pass->frame;
    uint32_t rate_hz = (uint32_t)frame->sample_rate, channels = (uint32_t)CHANNELS_OF(frame);
    if (pass->frames == 0)
        pass->sound = (struct sound_description){rate_hz, channels, lossless_format(pass)};
    pass->part_frames++;
    /* Mono and stereo may alternate; the first frame decides which the whole file has. */
    const struct sound_description *sound = &pass->sound;
    if (rate_hz != sound->rate_hz && !CONTAINER_IS(pass, "ogg"))
        note_fault(pass, "its frames change their rate");
    else if (channels != sound->channels && MAX(channels, sound->channels) > 2)
        note_fault(pass, "its frames change their number of channels");
    else if (frame->decode_error_flags)
        note_fault(pass, "a frame does not decode");
    if (*pass->fault.reason)
        return ++pass->frames_after_fault < (is_frame_stream(pass) ? CONVINCING_FRAMES : 1) ||
               fail_damaged(pass);

    pass->frames++;
    return add_frame(pass, frame);
}

/* ---- Packets ------------------------------------------------------------------------------- */

static bool open_decoder(struct sound_pass *pass)
{
    const AVCodecParameters *parameters = pass->track->codecpar;
    const AVCodec *codec = av.avcodec_find_decoder(parameters->codec_id);
    if (!codec)
        return fail(pass->error, SPECTRAD_ERROR_UNSUPPORTED,
                    "has sound in an encoding (%s) that this FFmpeg does not decode; export it "
                    "as WAV or FLAC from the program that made it",
                    av.avcodec_get_name(parameters->codec_id));
    pass->decoder = av.avcodec_alloc_context3(codec);
    if (!pass->decoder || av.avcodec_parameters_to_context(pass->decoder, parameters) < 0)
        return fail_out_of_memory(pass);
    pass->decoder->pkt_timebase = pass->track->time_base;
    /* Verify checksums, except in lossy sound, whose encoders are known to write wrong ones. */
    const AVCodecDescriptor *kind = av.avcodec_descriptor_get(codec->id);
    if (!(kind->props & AV_CODEC_PROP_LOSSY) || codec->id == AV_CODEC_ID_WAVPACK)
        pass->decoder->err_recognition = AV_EF_CRCCHECK | AV_EF_EXPLODE;
    int code = av.avcodec_open2(pass->decoder, codec, NULL);
    if (code == AVERROR(ENOMEM))
        return fail_out_of_memory(pass);
    return code >= 0 || fail(pass->error, SPECTRAD_ERROR_INVALID,
                             "is damaged: FFmpeg cannot start on its %s sound (%s); copy it again",
                             kind->name, ffmpeg_error_text(code));
}

/* FFmpeg 4 leaves the encoder's padding in an Ogg file's last Vorbis frame, although it takes it
 * off the packet's duration. */
static void trim_last_frame(struct sound_pass *pass, const AVPacket *packet)
{
    if (LIBAVFORMAT_VERSION_MAJOR < 59 && pass->decoder->codec_id == AV_CODEC_ID_VORBIS &&
        CONTAINER_IS(pass, "ogg") && packet->duration > 0)
        pass->frame->nb_samples = (int)MIN(pass->frame->nb_samples, packet->duration);
}

/* NULL drains the decoder. */
static bool decode_packet(struct sound_pass *pass, const AVPacket *packet, bool is_last)
{
    int code = av.avcodec_send_packet(pass->decoder, packet);
    while (code >= 0 && (code = av.avcodec_receive_frame(pass->decoder, pass->frame)) >= 0) {
        if (is_last)
            trim_last_frame(pass, packet);
        if (!take_frame(pass))
            return false;
    }
    if (code == AVERROR(ENOMEM))
        return fail_out_of_memory(pass);
    if (code != AVERROR(EAGAIN) && code != AVERROR_EOF)
        note_fault(pass, "a frame does not decode");
    return true;
}

/* Whether the packet must give as many samples as the one before it. */
static bool has_same_length_as_previous(const struct sound_pass *pass, const AVPacket *packet)
{
    if (packet->flags & (AV_PKT_FLAG_CORRUPT | AV_PKT_FLAG_DISCARD) || packet->side_data_elems)
        return false;
    switch (pass->decoder->codec_id) {
    case AV_CODEC_ID_AAC:
    case AV_CODEC_ID_MP2:
    case AV_CODEC_ID_MP3:
        return true;
    case AV_CODEC_ID_ALAC:
    case AV_CODEC_ID_FLAC:
        return packet->duration > 0 && packet->duration == pass->steady.duration;
    default:
        return false;
    }
}

/* FFmpeg passes over a transport stream's lost packets, and what is left may well decode. Not every
 * packet has a time or a duration, so the times are compared with the sound so far. They go back
 * where files were joined. */
static void check_transport_packet(struct sound_pass *pass, const AVPacket *packet)
{
    if (packet->pts == AV_NOPTS_VALUE)
        return;
    double lead_s = (double)packet->pts * av_q2d(pass->track->time_base) - seconds_so_far(pass);
    if (pass->has_lead && lead_s > pass->lead_s + TIME_SLACK_S)
        note_fault(pass, "packets are missing");
    pass->lead_s = lead_s;
    pass->has_lead = pass->samples > 0; /* the first packets of an excerpt may not decode */
}

/* Decodes a packet. A counting pass only adds its length where that is certain, which is many times
 * faster. */
static bool take_packet(struct sound_pass *pass, const AVPacket *packet, bool is_last)
{
    if (!pass->decoder && !open_decoder(pass))
        return false;
    if (CONTAINER_IS(pass, "mpegts"))
        check_transport_packet(pass, packet);
    pass->was_cut = packet->flags & AV_PKT_FLAG_CORRUPT;
    bool is_alike = has_same_length_as_previous(pass, packet);
    if (pass->kind == PASS_COUNT && is_alike && pass->steady.packets >= STEADY_PACKETS &&
        !CONTAINER_IS(pass, "ogg") && !is_last && !*pass->fault.reason) {
        pass->samples += pass->steady.samples;
        pass->has_skipped = true;
        return true;
    }
    uint64_t before = pass->samples;
    if (!decode_packet(pass, packet, is_last))
        return false;
    uint64_t samples = pass->samples - before;
    bool is_steady = is_alike && samples > 0 && samples == pass->steady.samples;
    pass->steady.packets = is_steady ? pass->steady.packets + 1 : 0;
    pass->steady.samples = samples;
    pass->steady.duration = packet->duration;
    return true;
}

/* Returns where the ID3 and APE tags that begin at `position` end. */
static uint64_t skip_tags(uint64_t position)
{
    enum { ID3V1_BYTES = 128, ID3V2_HEAD_BYTES = 10, ID3V2_HAS_FOOTER = 0x10, APE_HEAD_BYTES = 32 };
    for (;;) {
        uint8_t head[APE_HEAD_BYTES] = {0};
        ffmpeg_file_read(position, head, sizeof head);
        if (memcmp(head, "TAG", 3) == 0)
            position += ID3V1_BYTES;
        else if (memcmp(head, "ID3", 3) == 0)
            position += (head[5] & ID3V2_HAS_FOOTER ? 2U : 1U) * ID3V2_HEAD_BYTES +
                        (uint32_t)(head[6] << 21 | head[7] << 14 | head[8] << 7 | head[9]);
        else if (memcmp(head, "APETAGEX", 8) == 0)
            position += APE_HEAD_BYTES + (uint64_t)AV_RL32(head + 12);
        else
            return position;
    }
}

/* FFmpeg puts any bytes between two MP3 frames at the start of the second one's packet. If they are
 * a tag, another file was joined on there, and this returns false to end the part. */
static bool check_mp3_packet(struct sound_pass *pass, const AVPacket *packet)
{
    if (packet->size < 2 || (packet->data[0] == 0xFF && packet->data[1] >= 0xE0))
        return true;
    uint64_t start = pass->part_start + (uint64_t)packet->pos, end = skip_tags(start);
    if (packet->pos >= 0 && end > start) {
        pass->next_part_start = end;
        return false;
    }
    note_demuxer_fault(pass, "MP3 frames are missing");
    return true;
}

/* FFmpeg reports no missing Ogg pages, so look for a jump in time. A new link of a chain may also
 * jump, but it comes with side data or with packets of no duration. */
static void check_ogg_packet(struct sound_pass *pass, const AVPacket *packet)
{
    double unit_s = av_q2d(pass->track->time_base), time_s = (double)packet->pts * unit_s;
    bool has_time = packet->pts != AV_NOPTS_VALUE && packet->duration > 0;
    if (has_time && !packet->side_data_elems && pass->due_s > 0 &&
        time_s > pass->due_s + TIME_SLACK_S)
        note_demuxer_fault(pass, "Ogg pages are missing");
    pass->due_s = has_time ? time_s + (double)packet->duration * unit_s : 0;
}

/* The demuxer passes Opus headers on as sound if a chain's links have the same serial number. */
static bool is_opus_header(const AVPacket *packet)
{
    return packet->size >= 8 &&
           (memcmp(packet->data, "OpusHead", 8) == 0 || memcmp(packet->data, "OpusTags", 8) == 0);
}

/* Reads the track's next packet, past any faults. False at the end of the part. */
static bool read_packet(struct sound_pass *pass, AVPacket *packet)
{
    for (unsigned failures = 0; failures < MOST_FAILED_READS;) {
        av.av_packet_unref(packet);
        uint64_t position = pass->position;
        if (!pass->track)
            choose_track(pass);
        int code = av.av_read_frame(pass->demuxer, packet);
        if (code == AVERROR_EOF)
            return false;
        if (code < 0 && code != AVERROR(EAGAIN))
            note_demuxer_fault(pass, ffmpeg_error_text(code));
        failures = code < 0 && position == pass->position ? failures + 1 : 0;
        if (!pass->track)
            choose_track(pass);
        if (code < 0 || !pass->track || packet->stream_index != pass->track->index ||
            packet->size == 0 || is_opus_header(packet))
            continue;
        if (CONTAINER_IS(pass, "ogg"))
            check_ogg_packet(pass, packet);
        return !CONTAINER_IS(pass, "mp3") || check_mp3_packet(pass, packet);
    }
    return false;
}

static bool is_described(const struct sound_pass *pass)
{
    return pass->kind == PASS_DESCRIBE && pass->frames >= (pass->is_guess ? CONVINCING_FRAMES : 1);
}

/* It reads one packet ahead, to know the last. */
static bool read_part(struct sound_pass *pass)
{
    bool has_more = read_packet(pass, pass->next_packet);
    for (unsigned count = 1; has_more && !is_described(pass); count++) {
        adopt_demuxer_fault(pass);
        FFSWAP(AVPacket *, pass->packet, pass->next_packet);
        has_more = read_packet(pass, pass->next_packet);
        if (!take_packet(pass, pass->packet, !has_more))
            return false;
        if (count % PACKETS_PER_PROGRESS == 0)
            ffmpeg_note_progress();
    }
    if (pass->decoder && !(decode_packet(pass, NULL, false) && end_resampling(pass)))
        return false;
    adopt_demuxer_fault(pass);
    return true;
}

/* ---- Passes -------------------------------------------------------------------------------- */

/* The samples that the header promises, or 0. An Ogg file has no such header. */
static uint64_t stated_length(const struct sound_pass *pass)
{
    const AVStream *track = pass->track;
    if (!track || CONTAINER_IS(pass, "ogg"))
        return 0;
    /* FFmpeg writes this count into an AVI that goes to a pipe. */
    if (CONTAINER_IS(pass, "avi") && track->nb_frames == 1 << 30)
        return 0;
    /* A container may outlast its sound, so its length counts only if something is wrong. */
    bool is_faulty = *pass->fault.reason || pass->was_cut;
    double seconds = 0;
    if (track->duration > 0 &&
        (is_faulty || pass->demuxer->nb_streams == 1 || CONTAINER_IS(pass, MP4, "mp3", "flac")))
        seconds = (double)track->duration * av_q2d(track->time_base);
    else if (pass->demuxer->duration > 0 && is_faulty)
        seconds = (double)pass->demuxer->duration / AV_TIME_BASE;
    seconds = MAX(seconds, ffmpeg_cut_length_s(pass->demuxer, track));
    return (uint64_t)av_clipd(seconds * pass->sound.rate_hz + 0.5, 0, 0x1p53);
}

/* A recorder may reserve a file's room and never fill it. The zeros that remain are not damage. */
static bool ends_in_zeros(void)
{
    static const char zeros[256];
    char tail[sizeof zeros];
    size_t count = ffmpeg_file_read(ffmpeg_file_size() - MIN(ffmpeg_file_size(), sizeof tail), tail,
                                    sizeof tail);
    return memcmp(tail, zeros, count) == 0;
}

static bool check_end(struct sound_pass *pass)
{
    if (pass->has_only_other_tracks)
        return fail(pass->error, SPECTRAD_ERROR_UNSUPPORTED,
                    "has no sound track: give a recording, or a video with sound");
    if (pass->promised <= pass->samples + (pass->was_cut ? 0 : PADDING_SAMPLES))
        pass->promised = 0;
    /* The demuxer gave up before the end of the file, so sound after the fault is lost. */
    if (*pass->fault.reason && !pass->fault.is_at_end && !is_frame_stream(pass) &&
        !ends_in_zeros() && (pass->promised || pass->frames == 0 || CONTAINER_IS(pass, "ogg")))
        return fail_damaged(pass);
    if (pass->frames == 0)
        return fail(pass->error, SPECTRAD_ERROR_INVALID,
                    "holds no sound that decodes: it is empty, truncated, encrypted, or only "
                    "refers to other files; give the whole recording");
    return true;
}

static bool run_pass(struct sound_pass *pass)
{
    current_pass = pass;
    ffmpeg_log_handler = handle_demuxer_log;
    pass->packet = av.av_packet_alloc();
    pass->next_packet = av.av_packet_alloc();
    pass->frame = av.av_frame_alloc();
    pass->resampler.shape = av.av_frame_alloc();
    pass->resampler.frame = av.av_frame_alloc();
    bool is_read = (pass->packet && pass->next_packet && pass->frame && pass->resampler.shape &&
                    pass->resampler.frame) ||
                   fail_out_of_memory(pass);
    for (bool has_part = true; is_read && has_part && !is_described(pass);) {
        uint64_t before = pass->samples;
        is_read = open_part(pass) && (!pass->demuxer || read_part(pass));
        pass->has_only_other_tracks =
            !pass->track && pass->demuxer && pass->demuxer->nb_streams > 0;
        pass->promised = MAX(pass->promised, before + stated_length(pass));
        has_part =
            pass->next_part_start > pass->part_start && pass->next_part_start < ffmpeg_file_size();
        close_part(pass);
    }
    av.av_packet_free(&pass->packet);
    av.av_packet_free(&pass->next_packet);
    av.av_frame_free(&pass->frame);
    av.swr_free(&pass->resampler.context);
    av.av_frame_free(&pass->resampler.shape);
    av.av_frame_free(&pass->resampler.frame);
    ffmpeg_log_handler = NULL;
    current_pass = NULL;
    return is_read && (is_described(pass) || check_end(pass));
}

bool ffmpeg_describe_sound(uint64_t argument, spectrad_error *error)
{
    (void)argument;
    struct sound_pass pass = {.kind = PASS_DESCRIBE, .first_sent = UINT64_MAX, .error = error};
    bool is_read = run_pass(&pass);
    /* An MP3 with too few frames to be sure of is accepted if it begins with one and has no
     * fault. */
    bool is_clean = is_read && !*pass.fault.reason && begins_with("\xff");
    if (pass.is_guess && !is_described(&pass) && !is_clean)
        return fail(error, SPECTRAD_ERROR_UNSUPPORTED, UNKNOWN_KIND);
    if (!is_read)
        return false;
    ffmpeg_send(&pass.sound, sizeof pass.sound);
    return true;
}

bool ffmpeg_decode_sound(uint64_t first_sample, spectrad_error *error)
{
    struct sound_pass pass = {.kind = PASS_DECODE, .first_sent = first_sample, .error = error};
    if (!run_pass(&pass))
        return false;
    known_length = (struct sound_length){pass.samples, pass.promised};
    return true;
}

bool ffmpeg_measure_sound(uint64_t argument, spectrad_error *error)
{
    (void)argument;
    if (known_length.present == 0) {
        struct sound_pass pass = {.kind = PASS_COUNT, .first_sent = UINT64_MAX, .error = error};
        bool is_counted = run_pass(&pass);
        known_length = (struct sound_length){pass.samples, pass.promised};
        /* A fault may have begun among the packets that were only counted. */
        if (pass.has_skipped && *pass.fault.reason)
            is_counted = ffmpeg_decode_sound(UINT64_MAX, error);
        if (!is_counted)
            return false;
    }
    ffmpeg_send(&known_length, sizeof known_length);
    return true;
}
