// The samples, in binding 0.

layout(binding = 0) readonly restrict buffer Samples
{
    uint sample_words[];
};

uint sample_word(uint index)
{
    return sample_words[index];
}

#include "samples.glsl"
