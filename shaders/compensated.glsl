// Kahan's summation: x is the sum, and y what rounding has added to it so far.
vec2 compensated_add(vec2 total, float value)
{
    precise float corrected = value - total.y;
    precise float sum = total.x + corrected;
    precise float excess = (sum - total.x) - corrected;
    return vec2(sum, excess);
}
