// The passes before and after cuFFT in stft_gpu.py, written to run at the speed of memory. Every
// size is compiled in: SAMPLE, CHANNELS, N, HOP, FRAMES, BINS, MERGED, VALUES, and the block shapes.
// Rows are in the order [frame][channel], as spectrad's are.

struct __align__(4 * sizeof(SAMPLE)) Four { SAMPLE x, y, z, w; };

// Windows one channel. Each thread takes four samples.
extern "C" __global__ void cut(const SAMPLE *x, const float *window, float *rows) {
    if (N % 4 == 0 && HOP % 4 == 0) {
        unsigned i = 4 * (blockIdx.x * THREADS + threadIdx.x);
        if (i >= FRAMES * N) return;
        Four a = *(const Four *)(x + i / N * HOP + i % N);
        float4 w = *(const float4 *)(window + i % N);
        *(float4 *)(rows + i) = make_float4(a.x * w.x, a.y * w.y, a.z * w.z, a.w * w.w);
    } else {
        unsigned first = 4 * blockIdx.x * THREADS + threadIdx.x;
        float values[4];
        for (unsigned k = 0; k < 4; k++) {
            unsigned i = min(first + k * THREADS, FRAMES * N - 1);
            values[k] = x[i / N * HOP + i % N] * window[i % N];
        }
        for (unsigned k = 0; k < 4; k++)
            if (first + k * THREADS < FRAMES * N) rows[first + k * THREADS] = values[k];
    }
}

// Windows interleaved channels. A block turns a tile over in shared memory, so that both its loads
// and its stores are contiguous. CHANNELS is a power of two, and N a multiple of TILE.
extern "C" __global__ void cut_interleaved(const SAMPLE *x, const float *window, float *rows) {
    const unsigned WIDE = CHANNELS < 32 ? CHANNELS : 32, LONG = TILE / WIDE;
    const unsigned ACROSS = CHANNELS / WIDE, ALONG = (N + LONG - 1) / LONG;
    __shared__ float tile[WIDE][LONG + 32 / WIDE];
    unsigned channel = blockIdx.x % ACROSS * WIDE, sample = blockIdx.x / ACROSS % ALONG * LONG;
    unsigned frame = blockIdx.x / ACROSS / ALONG;
    x += (frame * HOP + sample) * CHANNELS + channel;
    rows += (frame * CHANNELS + channel) * N + sample;
#pragma unroll
    for (unsigned k = 0; k < TILE / THREADS; k++) {
        unsigned i = k * THREADS + threadIdx.x;
        tile[i % WIDE][i / WIDE] = x[i / WIDE * CHANNELS + i % WIDE];
    }
    __syncthreads();
#pragma unroll
    for (unsigned k = 0; k < TILE / THREADS; k++) {
        unsigned i = k * THREADS + threadIdx.x;
        rows[i / LONG * N + i % LONG] = tile[i / LONG][i % LONG] * window[sample + i % LONG];
    }
}

#define OUTPUT_ROWS (FRAMES / MERGED * CHANNELS)

// The largest power among the frames that merge, at an index into [output row][bin].
__device__ float merged_power(const float2 *spectra, unsigned i) {
    const unsigned frame_bins = CHANNELS * BINS;
    spectra += i / frame_bins * MERGED * frame_bins + i % frame_bins;
    float largest = 0;
#pragma unroll 16
    for (unsigned frame = 0; frame < MERGED; frame++) {
        float2 z = spectra[frame * frame_bins];
        largest = fmaxf(largest, z.x * z.x + z.y * z.y);
    }
    bool is_edge = i % BINS == 0 || 2 * (i % BINS) == N;
    return is_edge && !FILTERS ? largest / 4 : largest;
}

__device__ float decibels(float power) { return 3.01029996f * __log2f(fmaxf(power, 1e-20f)); }

// Each thread takes four values.
extern "C" __global__ void finish_bins(const float2 *spectra, float *output) {
    unsigned first = 4 * blockIdx.x * THREADS + threadIdx.x;
    float powers[4];
    for (unsigned k = 0; k < 4; k++)
        powers[k] = merged_power(spectra, min(first + k * THREADS, OUTPUT_ROWS * BINS - 1));
    for (unsigned k = 0; k < 4; k++)
        if (first + k * THREADS < OUTPUT_ROWS * BINS)
            output[first + k * THREADS] = decibels(powers[k]);
}

#ifdef BANDS
// A block gathers BLOCK_ROWS rows of power in shared memory, and writes only their bands. A band
// is its first bin, its number of bins and the index of its first weight.
extern "C" __global__ void finish_bands(const float2 *spectra, const uint3 *bands,
                                        const float *weights, float *output) {
    __shared__ float powers[BLOCK_ROWS * BINS];
    unsigned first_row = blockIdx.x * BLOCK_ROWS, rows = min(BLOCK_ROWS, OUTPUT_ROWS - first_row);
#pragma unroll
    for (unsigned k = 0; k < BLOCK_ROWS * BINS; k += BAND_THREADS) {
        unsigned i = k + threadIdx.x;
        if (i < rows * BINS) powers[i] = merged_power(spectra, first_row * BINS + i);
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < rows * VALUES; i += BAND_THREADS) {
        uint3 band = bands[i % VALUES];
        const float *bins = powers + i / VALUES * BINS + band.x;
        float value = 0;
        for (unsigned k = 0; k < band.y; k++)
            value = FILTERS ? fmaf(weights[band.z + k], bins[k], value) : fmaxf(value, bins[k]);
        output[first_row * VALUES + i] = FILTERS ? value : decibels(value);
    }
}
#endif
