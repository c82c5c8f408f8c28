// Where the samples of a plane come from, among interleaved channels.

layout(constant_id = 1) const bool SKIPS = false; // what lies between windows that do not meet

struct Interleaved {
    uint first_byte, stride;
    uint count; // of a plane's samples
    uint window_size, skipped_bytes;
};

// The address of the first channel's sample. Past a plane's end, its last sample repeats.
uint interleaved_address(Interleaved from, uint index)
{
    index = min(index, from.count - 1);
    uint address = from.first_byte + index * from.stride;
    if (SKIPS)
        address += index / from.window_size * from.skipped_bytes;
    return address;
}
