// The two ways in which invocations are laid over data. recorder.c dispatches to match.

const uint GROUP_SIZE = 128; // the most that every device allows
layout(local_size_x = GROUP_SIZE) in;

// A flat array, folded into two dimensions to stay within the device's group counts.
uint flat_index()
{
    return gl_GlobalInvocationID.y * gl_NumWorkGroups.x * GROUP_SIZE + gl_GlobalInvocationID.x;
}

// Rows, without a division: 2^lanes_log2 invocations walk along each, and share it with the other
// groups in x.
struct RowWalk {
    uint row, column, step;
};

RowWalk row_walk(uint lanes_log2)
{
    uint lane = gl_LocalInvocationID.x & ((1u << lanes_log2) - 1u);
    return RowWalk((gl_WorkGroupID.y * GROUP_SIZE + gl_LocalInvocationID.x) >> lanes_log2,
                   (gl_WorkGroupID.x << lanes_log2) + lane, gl_NumWorkGroups.x << lanes_log2);
}
