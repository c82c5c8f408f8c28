// How invocations are laid over data. command_recorder.c sizes the grids.

const uint GROUP_SIZE = 128; // the most that every device allows
layout(local_size_x = GROUP_SIZE) in;

// A flat array, folded into two dimensions to stay within the device's group counts.
uint flat_index()
{
    return gl_GlobalInvocationID.y * gl_NumWorkGroups.x * GROUP_SIZE + gl_GlobalInvocationID.x;
}

// The same with the workgroups in reverse order. Next to a pass that goes forwards, one of the two
// then begins where the other ended, with what is still in the cache.
uint backward_index()
{
    uint last_group = gl_NumWorkGroups.x * gl_NumWorkGroups.y - 1;
    uint group = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    return (last_group - group) * GROUP_SIZE + gl_LocalInvocationID.x;
}
