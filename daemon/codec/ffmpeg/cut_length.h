/* What the header of a truncated file promises, for the containers where FFmpeg does not tell. */
#pragma once

#include "codec/ffmpeg/child.h"

/* In seconds. It is 0 for a whole file, and for any container but ASF (WMA, WMV), AVI and FLV. */
double ffmpeg_cut_length_s(const AVFormatContext *demuxer, const AVStream *track);
