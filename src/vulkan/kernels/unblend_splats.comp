// PM_UNBLEND_SPLATS. The tile's pixels sum each splat's gradient through shared memory, so that a
// field of the result is changed once for a tile, and a compare-and-swap loop meets few rivals.

#define SHARES 8 // threads that sum one field

shared float terms[FIELDS][THREADS + 1], shares[FIELDS][SHARES], totals[BATCH][FIELDS];

vec4 given[PIXELS];
float behind[PIXELS]; // the gradient's product with what the later splats add

void write_terms(uint slot)
{
    vec2 by_centre = vec2(0.0);
    vec4 form = forms[slot], by_form = vec4(0.0), by_channels = vec4(0.0);
    [[unroll]] for (uint k = 0; k < PIXELS; k++) {
        vec2 d = offset_of(slot, k);
        float falloff = falloff_of(form, d), alpha = form.w * falloff;
        if (!shows(alpha, k))
            continue;
        alpha = min(alpha, MOST_ALPHA);
        float worth = dot(given[k], channels[slot]) * light[k];
        behind[k] -= worth * alpha;
        float by_alpha = alpha < MOST_ALPHA ? worth - behind[k] / (1.0 - alpha) : 0.0;
        by_centre -= by_alpha * alpha * (2.0 * form.xz * d + form.y * d.yx);
        by_form += by_alpha * vec4(alpha * d.xxy * d.xyy, falloff);
        by_channels += light[k] * alpha * given[k];
        light[k] *= 1.0 - alpha;
    }
    uint thread = gl_LocalInvocationIndex;
    terms[0][thread] = by_centre.x;
    terms[1][thread] = by_centre.y;
    EACH_LANE(terms[2 + j][thread] = by_form[j]; terms[6 + j][thread] = by_channels[j])
}

void sum_terms(uint slot)
{
    uint thread = gl_LocalInvocationIndex;
    float sum = 0.0;
    barrier();
    if (thread < FIELDS * SHARES) {
        [[unroll]] for (uint i = 0; i < THREADS / SHARES; i++)
            sum += terms[thread % FIELDS][thread / FIELDS * (THREADS / SHARES) + i];
        shares[thread % FIELDS][thread / FIELDS] = sum;
    }
    barrier();
    if (thread < FIELDS) {
        [[unroll]] for (uint i = 1; i < SHARES; i++)
            sum += shares[thread][i];
        totals[slot][thread] = sum;
    }
}

void add_to_result(uint at, float term)
{
    for (uint guess = 0; term != 0.0;) {
        uint found = atomicCompSwap(RESULT[at], guess, floatBitsToUint(uintBitsToFloat(guess) + term));
        if (found == guess)
            break;
        guess = found;
    }
}

void main()
{
    if (SPARE_GROUP)
        return;
    begin_tile(SOURCE2_1, SOURCE2_2);
    [[unroll]] for (uint k = 0; k < PIXELS; k++) {
        uint at = has_pixel(k) ? 5 * pixel_at(k) : 0;
        EACH_LANE(given[k][j] = source2(at + j))
        behind[k] = source2(at + 4);
    }
    for (uint count = BATCH; count == BATCH;) {
        count = load_splats();
        for (uint slot = 0; slot < count; slot++) {
            write_terms(slot);
            sum_terms(slot);
        }
        barrier();
        for (uint i = gl_LocalInvocationIndex; i < FIELDS * count; i += THREADS)
            add_to_result(FIELDS * (image * ITEMS + batch[i / FIELDS]) + i % FIELDS, totals[i / FIELDS][i % FIELDS]);
        barrier();
    }
}
