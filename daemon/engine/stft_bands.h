/* The part of an analysis's shape that lies along frequency: gains, bands, and the bins kept. */
#pragma once

#include "engine/backend.h"

/* Needs the shape's `bins` and noise bandwidth. */
bool stft_bands_init(struct stft_shape *shape, spectrad_error *error);
