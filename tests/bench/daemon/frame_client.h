/* A client of /v1/stream that counts u8 frames, and costs the machine as little as it can. */
#pragma once

#include "noise.h"

struct frame_client_params {
    uint16_t port;
    unsigned pipe;
    const struct noise *noise; /* that the pipe carries */
    unsigned hop, fps;
    unsigned bands; /* 0 for every bin */
};

struct frame_client {
    struct frame_client_params params;
    int fd;
    struct frame_shape shape;
    size_t frame_bytes;

    bool has_joined;     /* the `format` has come */
    uint64_t next_frame; /* those before it have come whole, or are lost */
    uint64_t lost, messages;
    uint8_t *first_frame;

    /* Where it is in the bytes. */
    unsigned blank_line_bytes; /* of the four that end the HTTP response */
    uint8_t fragment_head[10];
    size_t fragment_head_bytes;
    uint64_t fragment_left, message_bytes;
    bool is_text;
    char opening[256]; /* of the message */
};

/* Close it whatever the result. One that is all zeros may be closed too. */
bool frame_client_open(struct frame_client *client, const struct frame_client_params *params,
                       spectrad_error *error);
void frame_client_close(struct frame_client *client);

/* Reads once, waiting if nothing has come. */
bool frame_client_read(struct frame_client *client, spectrad_error *error);

/* Reads until it has joined, and is past so many frames. */
bool frame_client_await(struct frame_client *client, uint64_t frames, spectrad_error *error);

/* The samples that so many frames take, and the frames that so many samples make. */
uint64_t frame_client_samples(const struct frame_client *client, uint64_t frames);
uint64_t frame_client_frames(const struct frame_client *client, uint64_t samples);

/* Whether the first frame came, and with the right values. */
bool frame_client_check(const struct frame_client *client, spectrad_error *error);
