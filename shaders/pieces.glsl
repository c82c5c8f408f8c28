// Gathers a row of powers in shared memory into bands, by the table that pieces.c makes. First each
// piece of six bins is weighed, and then each band collects its pieces.
//
// The includer defines SUMS, which is false if a band is its largest bin;
// table_vector(index) and table_word(index), which read the table; and
// shared_pair(index), shared_float(index) and set_shared_float(index, value) on its row's floats.
// These are the powers, a zero if their number is odd, and room for a total of each piece.

struct PieceCounts {
    uint pieces, bands;
};

// `lanes` invocations share a row. Its powers end at the even index `totals`. A barrier must
// follow.
void weigh_pieces(PieceCounts counts, uint totals, uint lane, uint lanes)
{
    for (uint piece = lane; piece < counts.pieces; piece += lanes) {
        uvec4 head = table_vector(piece), tail = table_vector(counts.pieces + piece);
        vec2 a = shared_pair(head.x) * uintBitsToFloat(head.yz);
        vec2 b = shared_pair(head.x + 1) * uintBitsToFloat(uvec2(head.w, tail.x));
        vec2 c = shared_pair(head.x + 2) * uintBitsToFloat(tail.yz);
        vec2 total = SUMS ? a + b + c : max(max(a, b), c);
        set_shared_float(totals + piece, SUMS ? total.x + total.y : max(total.x, total.y));
    }
}

float band_power(PieceCounts counts, uint totals, uint channel, uint band)
{
    uint starts = 8 * counts.pieces;
    uint first = totals + table_word(starts + band), end = totals + table_word(starts + band + 1);
    vec2 total = vec2(shared_float(first), 0.0);
    for (uint piece = first + 1; piece < end; piece++) {
        float power = shared_float(piece);
        total = SUMS ? compensated_add(total, power) : vec2(max(total.x, power), 0.0);
    }
    float gain = uintBitsToFloat(table_word(starts + counts.bands + 1 + channel));
    return limit_power(limit_power(total.x) * gain);
}
