// Where the samples of a plane come from, among interleaved channels.

struct Interleaved {
    uint first_byte, stride;
    uint count;                      // of a plane's samples
    uint window_size, skipped_bytes; // what lies between windows that do not meet is left out
};

// The address of the first channel's sample. Past a plane's end, its last sample repeats.
uint interleaved_address(Interleaved from, uint index)
{
    index = min(index, from.count - 1);
    uint address = from.first_byte + index * from.stride;
    if (from.skipped_bytes != 0)
        address += index / from.window_size * from.skipped_bytes;
    return address;
}
