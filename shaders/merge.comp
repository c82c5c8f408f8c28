// Merges groups of frames of power, or of cross spectra, into one frame each. The first group may
// have begun in an earlier dispatch, and the last may end in a later one. It reads a row for each
// run, which is one frame unless the transform has begun the merging.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "compensated.glsl"
#include "grid.glsl"
#include "runs.glsl"
#include "units.glsl"

// An invocation loads so many columns of so many runs at once, so that the loads overlap.
layout(constant_id = 0) const uint COLUMNS = 1;
layout(constant_id = 1) const uint RUNS = 1;

layout(binding = 0) readonly restrict buffer Powers
{
    float powers[];
};
layout(binding = 1) writeonly restrict buffer Values
{
    float values[];
};
// Two frames: one is read while the other is written.
layout(binding = 2) restrict buffer Carry
{
    vec2 carry[];
};

layout(push_constant) uniform Arguments
{
    uint first_value, form, takes_mean;
    uint width, run_count;
    Runs runs;
    uint groups, finished_groups;
    uint carry_from, carry_to;
    float carried_frames;
};

void main()
{
    uint step = (width + COLUMNS - 1) / COLUMNS;
    uint group = flat_index() / step, first_column = flat_index() - group * step;
    if (group >= groups)
        return;

    float earlier = group == 0 ? carried_frames : 0.0;
    uint columns[COLUMNS];
    vec2 totals[COLUMNS];
    [[unroll]] for (uint i = 0; i < COLUMNS; i++)
    {
        columns[i] = min(first_column + i * step, width - 1);
        totals[i] = earlier > 0.0 ? carry[carry_from + columns[i]] : vec2(0.0);
    }

    uint begin = group == 0 ? 0 : runs.first_runs + (group - 1) * runs.group_runs;
    uint end = min(runs.first_runs + group * runs.group_runs, run_count);
    for (uint run = begin; run < end; run += RUNS) {
        float loaded[RUNS * COLUMNS];
        [[unroll]] for (uint i = 0; i < RUNS * COLUMNS; i++) loaded[i] =
            powers[min(run + i / COLUMNS, end - 1) * width + columns[i % COLUMNS]];
        [[unroll]] for (uint i = 0; i < RUNS * COLUMNS; i++)
        {
            vec2 total = totals[i % COLUMNS];
            if (run + i / COLUMNS < end)
                totals[i % COLUMNS] = takes_mean != 0 ? compensated_add(total, loaded[i])
                                                      : vec2(max(total.x, loaded[i]), 0.0);
        }
    }

    uvec2 frames = frames_of_group(runs, group);
    float full_runs = (earlier + float(frames.y - frames.x)) / float(runs.run_frames);
    [[unroll]] for (uint i = 0; i < COLUMNS; i++)
    {
        if (first_column + i * step >= width)
            return;
        float power = takes_mean != 0 ? totals[i].x / full_runs : totals[i].x;
        if (group >= finished_groups)
            carry[carry_to + columns[i]] = totals[i];
        else // The parts of cross spectra have signs, and are limited already.
            values[first_value + group * width + columns[i]] =
                form == FORM_COMPLEX ? power : from_power(limit_power(power), form);
    }
}
