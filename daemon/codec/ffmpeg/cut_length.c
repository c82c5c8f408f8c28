#include "codec/ffmpeg/cut_length.h"

#include <libavutil/intreadwrite.h>
#include <string.h>

/* FFmpeg drops the duration of a file that is much smaller than its header says. The header is a
 * list of objects, each of which begins with a GUID and its size. */
static double asf_length_s(void)
{
    enum { FIRST_OBJECT_AT = 30, MOST_OBJECTS = 64, SIZE_AT = 16 };
    enum { FILE_SIZE_AT = 40, DURATION_100NS_AT = 64, PREROLL_MS_AT = 80, FLAGS_AT = 88 };
    enum { IS_BROADCAST = 1 }; /* then the size and the duration mean nothing */
    static const uint8_t file_properties[] = {0xA1, 0xDC, 0xAB, 0x8C, 0x47, 0xA9, 0xCF, 0x11,
                                              0x8E, 0xE4, 0x00, 0xC0, 0x0C, 0x20, 0x53, 0x65};
    uint8_t object[FLAGS_AT + 1];
    uint64_t position = FIRST_OBJECT_AT;
    for (unsigned i = 0; i < MOST_OBJECTS; i++, position += AV_RL32(object + SIZE_AT)) {
        if (ffmpeg_file_read(position, object, sizeof object) < sizeof object)
            return 0;
        if (memcmp(object, file_properties, sizeof file_properties) != 0)
            continue;
        if (object[FLAGS_AT] & IS_BROADCAST || AV_RL64(object + FILE_SIZE_AT) <= ffmpeg_file_size())
            return 0;
        return (double)AV_RL64(object + DURATION_100NS_AT) / 1e7 -
               (double)AV_RL64(object + PREROLL_MS_AT) / 1e3;
    }
    return 0;
}

/* FFmpeg shrinks the track's duration in step with the file, but leaves its count of frames. A
 * writer that cannot seek leaves the RIFF chunk's size at its largest. */
static double avi_length_s(const AVStream *track)
{
    uint8_t head[8] = {0};
    ffmpeg_file_read(0, head, sizeof head);
    uint32_t size = AV_RL32(head + 4);
    bool is_cut = size != UINT32_MAX && sizeof head + (uint64_t)size > ffmpeg_file_size();
    return is_cut ? (double)track->nb_frames * av_q2d(track->time_base) : 0;
}

/* Each tag is followed by its size, so a whole file's last four bytes lead to its last tag. */
static double flv_length_s(const AVFormatContext *demuxer)
{
    enum { TAG_HEAD_BYTES = 11 };
    uint8_t tail[4] = {0}, head[4] = {0};
    uint64_t end = ffmpeg_file_size() - sizeof tail;
    ffmpeg_file_read(end, tail, sizeof tail);
    uint32_t size = AV_RB32(tail);
    if (size <= end)
        ffmpeg_file_read(end - size, head, sizeof head);
    bool is_cut = AV_RB24(head + 1) + (uint32_t)TAG_HEAD_BYTES != size;
    return is_cut && demuxer->duration > 0 ? (double)demuxer->duration / AV_TIME_BASE : 0;
}

double ffmpeg_cut_length_s(const AVFormatContext *demuxer, const AVStream *track)
{
    const char *container = demuxer->iformat->name;
    if (strcmp(container, "asf") == 0)
        return asf_length_s();
    if (strcmp(container, "avi") == 0)
        return avi_length_s(track);
    return strcmp(container, "flv") == 0 ? flv_length_s(demuxer) : 0;
}
