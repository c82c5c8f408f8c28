// How a dispatch's frames fall into groups, and those into runs. See transform.h.

struct Runs {
    uint frames, run_frames;
    uint first_frames, first_runs; // of the first group
    uint group_frames, group_runs; // of each later one, unless the frames end first
};

// The first frame of a group, and the end of its frames.
uvec2 frames_of_group(Runs runs, uint group)
{
    uint end = runs.first_frames + group * runs.group_frames;
    return uvec2(group == 0 ? 0 : end - runs.group_frames, min(end, runs.frames));
}

uvec2 frames_of_run(Runs runs, uint run)
{
    uint group = 0;
    if (run >= runs.first_runs) {
        group = (run - runs.first_runs) / runs.group_runs + 1;
        run -= runs.first_runs + (group - 1) * runs.group_runs;
    }
    uvec2 frames = frames_of_group(runs, group);
    frames.x += run * runs.run_frames;
    return uvec2(frames.x, min(frames.x + runs.run_frames, frames.y));
}
