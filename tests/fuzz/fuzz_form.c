/* A Content-Type, a line feed, and a body. How the network cuts the body must change nothing. */
#include "fuzz.h"

#include "base/macros.h"
#include "net/form.h"

#include <stdlib.h>
#include <string.h>

static bool note_part(void *transcript, const char *name, spectrad_error *error)
{
    (void)error;
    return fprintf(transcript, "<part %s>", name) > 0;
}

static bool note_bytes(void *transcript, const char *data, size_t bytes, spectrad_error *error)
{
    (void)error;
    return fwrite(data, 1, bytes, transcript) == bytes;
}

struct bytes {
    char *data;
    size_t length;
};

static struct bytes transcribe(const char *content_type, struct bytes body, size_t piece_bytes)
{
    struct bytes result;
    FILE *transcript = open_memstream(&result.data, &result.length);
    struct form form;
    if (form_start(&form, content_type, (struct form_sink){note_part, note_bytes, transcript})) {
        spectrad_error error = {0};
        bool is_well = true;
        for (size_t at = 0; is_well && at < body.length; at += piece_bytes) {
            size_t length = MIN(piece_bytes, body.length - at);
            char *piece = memcpy(malloc(length), body.data + at, length); /* ASan guards its ends */
            is_well = form_feed(&form, piece, length, &error);
            free(piece);
        }
        if (!is_well || !form_finish(&form, &error))
            require_explained(&error);
        fputs(error.message, transcript);
    }
    fclose(transcript);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size), *line_end = memchr(text, '\n', size);
    if (line_end) {
        *line_end = '\0';
        struct bytes body = {line_end + 1, size - (size_t)(line_end + 1 - text)};
        struct bytes whole = transcribe(text, body, size);
        struct bytes cut = transcribe(text, body, 1 + size % 23);
        require(whole.length == cut.length && memcmp(whole.data, cut.data, cut.length) == 0);
        free(whole.data);
        free(cut.data);
    }
    free(text);
    return 0;
}
