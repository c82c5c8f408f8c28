/* Decodes WebP, TIFF, GIF and BMP through FFmpeg's child, where ffmpeg/picture_task.c sends the
 * rows. Each process reads the picture's layout from the file itself, so this one trusts no size
 * from the child. */
#include "base/error.h"
#include "base/macros.h"
#include "codec/ffmpeg/ffmpeg.h"
#include "codec/picture/picture_layout.h"
#include "codec/picture/pixel_sink.h"

#include <stdlib.h>

struct ffmpeg_picture_decoder {
    struct picture_reader common;
    struct byte_view view;
    struct picture_layout layout;
    struct orientation orientation;
    char name[32];

    /* While it reads. */
    struct ffmpeg *child;
    struct ink_converter inks;
    const struct progress *progress;
    spectrad_error *error;
};

static size_t read_in_parent(void *view, uint64_t position, void *bytes, size_t count)
{
    return byte_view_read_at(view, position, bytes, count);
}

static bool receive_row(void *decoder, uint8_t *row)
{
    struct ffmpeg_picture_decoder *picture = decoder;
    if (!ffmpeg_receive(picture->child, row, row_bytes_of(&picture->layout), picture->progress,
                        picture->error))
        return false;
    if (picture->layout.is_cmyk)
        ink_converter_run(&picture->inks, row, picture->layout.width);
    return true;
}

static bool read_planes(struct picture_reader *common, const struct picture_target *target,
                        const struct progress *progress, spectrad_error *error)
{
    struct ffmpeg_picture_decoder *picture = (struct ffmpeg_picture_decoder *)common;
    const struct picture_layout *layout = &picture->layout;
    picture->progress = progress;
    picture->error = error;
    picture->child = ffmpeg_create(&picture->view, picture->name, error);
    if (!picture->child ||
        !ffmpeg_start_task(picture->child, FFMPEG_DECODE_PICTURE, common->header.kind,
                           common->header.decoder_bytes, error))
        return false;
    if (layout->is_cmyk)
        picture->inks = ink_converter_open(target->profile, false);
    struct pixel_sink sink = {.header = &common->header,
                              .target = target,
                              .orientation = picture->orientation,
                              .progress = progress,
                              .decode_row = receive_row,
                              .decoder = picture,
                              .row_bytes = row_bytes_of(layout)};
    struct pixel_grid whole = {
        .column_step = 1, .row_step = 1, .columns = layout->width, .rows = layout->height};
    return pixel_sink_fill(&sink, whole, error);
}

static bool read_profile(struct picture_reader *common, struct colour_profile *profile,
                         spectrad_error *error)
{
    struct byte_range icc = ((struct ffmpeg_picture_decoder *)common)->layout.icc;
    return colour_profile_allocate(profile, icc.length, error) &&
           (!profile->icc ||
            (file_seek(common->file, icc.start, error) &&
             file_read(common->file, common->header.kind, profile->icc, icc.length, error)));
}

static void destroy(struct picture_reader *common)
{
    struct ffmpeg_picture_decoder *picture = (struct ffmpeg_picture_decoder *)common;
    ffmpeg_destroy(&picture->child);
    ink_converter_close(&picture->inks);
    free(picture);
}

/* The child's memory: the packet, the frame, as much again for a decoder's own copy, a few rows,
 * and the decoder's tables. */
static uint64_t memory_needed(const struct picture_layout *layout)
{
    uint64_t pixel_bytes = layout->depth == 16 || layout->is_cmyk ? 8 : 4;
    return layout->packet.content.length +
           2 * pixel_bytes * (padded_pixels(layout) + layout->width) + 32 * (uint64_t)MIB;
}

static bool read_header(struct ffmpeg_picture_decoder *picture, enum file_kind kind,
                        spectrad_error *error)
{
    FILE *file = picture->common.file;
    struct picture_layout *layout = &picture->layout;
    size_t length;
    if (!file_length(file, &length, error))
        return false;
    picture->view = (struct byte_view){.file = file, .size = length};
    struct picture_bytes bytes = {read_in_parent, &picture->view, length};
    if (!picture_layout_read(&bytes, kind, layout, error))
        return false;
    picture->orientation = orientation_from_tag(layout->orientation_tag);
    if (layout->exif.length && file_seek(file, layout->exif.start, NULL))
        picture->orientation = orientation_read_exif(file, layout->exif.length);

    unsigned channels = layout->is_cmyk ? 3 : layout->channels;
    picture->common.header = (struct picture_header){.kind = kind,
                                                     .channels = channels,
                                                     .depth = layout->depth,
                                                     .has_alpha = layout->has_alpha,
                                                     .has_channel_axis = channels > 1,
                                                     .decoder_bytes = memory_needed(layout)};
    orientation_set_size(picture->orientation, layout->width, layout->height,
                         &picture->common.header);
    return true;
}

struct picture_reader *ffmpeg_picture_decoder_open(FILE *file, enum file_kind kind,
                                                   spectrad_error *error)
{
    struct ffmpeg_picture_decoder *picture = calloc(1, sizeof *picture);
    if (!picture) {
        fail_memory(error);
        return NULL;
    }
    picture->common = (struct picture_reader){
        .file = file, .read = read_planes, .read_profile = read_profile, .destroy = destroy};
    snprintf(picture->name, sizeof picture->name, "the %s file", file_kind_name(kind));
    if (read_header(picture, kind, error))
        return &picture->common;
    destroy(&picture->common);
    return NULL;
}
