// How invocations are laid over data. command_recorder.c sizes the grids.

const uint GROUP_SIZE = 128; // the most that every device allows
layout(local_size_x = GROUP_SIZE) in;

// A flat array, folded into two dimensions to stay within the device's group counts.
uint flat_index()
{
    return gl_GlobalInvocationID.y * gl_NumWorkGroups.x * GROUP_SIZE + gl_GlobalInvocationID.x;
}
