#include "codec/picture/png_compressor.h"

#include "base/error.h"
#include "base/macros.h"
#include "base/thread_pool.h"
#include "codec/file.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* Each piece becomes one chunk. More threads would only wait for the rows to be made. */
enum { PIECE_BYTES = 128 << 10, MOST_WORKERS = 12 };

/* Deflate adds a few bytes for each block of data that it cannot shorten. */
enum { DEFLATED_BYTES = PIECE_BYTES + PIECE_BYTES / 64 };

struct piece {
    z_stream stream;
    bool is_last;
    uLong checksum;
    size_t length, deflated_length;
    uint8_t bytes[PIECE_BYTES];
    uint8_t deflated[DEFLATED_BYTES + sizeof(uint32_t)]; /* the last is followed by the checksum */
};

struct png_compressor {
    FILE *file;
    size_t row_bytes;
    uint8_t *row_above;
    uint64_t bytes_left;
    uLong checksum; /* of the pieces that were written */
    bool has_begun;

    struct thread_pool *pool;
    unsigned workers, full_pieces;
    struct piece pieces[]; /* one for each worker */
};

struct png_compressor *png_compressor_create(FILE *file, size_t row_bytes, size_t rows,
                                             spectrad_error *error)
{
    uint64_t bytes = (uint64_t)(1 + row_bytes) * rows;
    unsigned most = MIN(usable_processor_count(), MOST_WORKERS);
    unsigned workers = (unsigned)MIN(divide_up(bytes, PIECE_BYTES), most);
    struct png_compressor *compressor =
        calloc(1, sizeof *compressor + workers * sizeof(struct piece));
    if (!compressor) {
        fail_memory(error);
        return NULL;
    }
    compressor->file = file;
    compressor->row_bytes = row_bytes;
    compressor->bytes_left = bytes;
    compressor->checksum = adler32(0, NULL, 0);
    compressor->workers = workers;
    compressor->row_above = calloc(row_bytes, 1);
    bool ok = compressor->row_above != NULL;
    /* The differences from the row above hold runs but few other repeats, so run-length coding
     * compresses them about as well as a full search. It also needs nothing of the piece before. */
    for (unsigned i = 0; ok && i < workers; i++)
        ok = deflateInit2(&compressor->pieces[i].stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
                          -MAX_WBITS, 8, Z_RLE) == Z_OK;
    if (!ok) {
        fail_memory(error);
        png_compressor_destroy(&compressor);
    } else if (workers > 1) {
        /* If the threads cannot be started, that costs only speed. */
        compressor->pool = thread_pool_create(workers, "deflate", NULL);
    }
    return compressor;
}

/* A flushed piece ends on a whole byte, so the pieces join to one stream. */
static void deflate_piece(void *pieces, size_t index, unsigned worker)
{
    (void)worker;
    struct piece *piece = (struct piece *)pieces + index;
    z_stream *stream = &piece->stream;
    deflateReset(stream);
    stream->next_in = piece->bytes;
    stream->avail_in = (uInt)piece->length;
    stream->next_out = piece->deflated;
    stream->avail_out = DEFLATED_BYTES;
    deflate(stream, piece->is_last ? Z_FINISH : Z_SYNC_FLUSH);
    piece->deflated_length = stream->total_out;
    piece->checksum = adler32(adler32(0, NULL, 0), piece->bytes, (uInt)piece->length);
}

static bool write_chunk(struct png_compressor *compressor, struct piece *piece,
                        spectrad_error *error)
{
    size_t length = piece->deflated_length;
    compressor->checksum =
        adler32_combine(compressor->checksum, piece->checksum, (z_off_t)piece->length);
    if (piece->is_last) {
        png_save_uint_32(piece->deflated + length, (png_uint_32)compressor->checksum);
        length += sizeof(uint32_t);
    }
    /* The chunk's length and name, and in the first one the header of the zlib stream. */
    uint8_t head[] = {0, 0, 0, 0, 'I', 'D', 'A', 'T', 0x78, 0x01}, crc[4];
    uInt header_bytes = compressor->has_begun ? 0 : 2;
    compressor->has_begun = true;
    png_save_uint_32(head, (png_uint_32)(header_bytes + length));
    png_save_uint_32(crc, (png_uint_32)crc32(crc32(0, head + 4, 4 + header_bytes), piece->deflated,
                                             (uInt)length));
    return file_write(compressor->file, head, 8 + header_bytes, error) &&
           file_write(compressor->file, piece->deflated, length, error) &&
           file_write(compressor->file, crc, sizeof crc, error);
}

static bool write_pieces(struct png_compressor *compressor, spectrad_error *error)
{
    unsigned count = compressor->full_pieces;
    thread_pool_for(compressor->pool, count, compressor->pool ? count : 1, deflate_piece,
                    compressor->pieces);
    compressor->full_pieces = 0;
    for (unsigned i = 0; i < count; i++) {
        if (!write_chunk(compressor, &compressor->pieces[i], error))
            return false;
        compressor->pieces[i].length = 0;
    }
    return true;
}

static bool add_bytes(struct png_compressor *compressor, const uint8_t *bytes, size_t length,
                      spectrad_error *error)
{
    for (size_t count; length > 0; bytes += count, length -= count) {
        struct piece *piece = &compressor->pieces[compressor->full_pieces];
        count = MIN(length, PIECE_BYTES - piece->length);
        memcpy(piece->bytes + piece->length, bytes, count);
        piece->length += count;
        compressor->bytes_left -= count;
        piece->is_last = compressor->bytes_left == 0;
        compressor->full_pieces += piece->is_last || piece->length == PIECE_BYTES;
        if ((piece->is_last || compressor->full_pieces == compressor->workers) &&
            !write_pieces(compressor, error))
            return false;
    }
    return true;
}

bool png_compressor_add_row(struct png_compressor *compressor, const uint8_t *row,
                            spectrad_error *error)
{
    static const uint8_t filter = PNG_FILTER_VALUE_UP;
    uint8_t *above = compressor->row_above;
    size_t length = compressor->row_bytes;
    for (size_t i = 0; i < length; i++)
        above[i] = (uint8_t)(row[i] - above[i]);
    bool ok =
        add_bytes(compressor, &filter, 1, error) && add_bytes(compressor, above, length, error);
    memcpy(above, row, length);
    return ok;
}

void png_compressor_destroy(struct png_compressor **handle)
{
    struct png_compressor *compressor = *handle;
    if (!compressor)
        return;
    *handle = NULL;
    thread_pool_destroy(&compressor->pool);
    for (unsigned i = 0; i < compressor->workers; i++)
        deflateEnd(&compressor->pieces[i].stream);
    free(compressor->row_above);
    free(compressor);
}
