// PM_BLEND_SPLATS

void main()
{
    if (SPARE_GROUP)
        return;
    begin_tile(RESULT_1, RESULT_2);
    vec4 sums[PIXELS];
    [[unroll]] for (uint k = 0; k < PIXELS; k++)
        sums[k] = vec4(0.0);
    for (uint count = BATCH; count == BATCH;) {
        count = load_splats();
        for (uint slot = is_lit() ? 0 : count; slot < count; slot++) {
            vec4 form = forms[slot];
            [[unroll]] for (uint k = 0; k < PIXELS; k++) {
                float alpha = form.w * falloff_of(form, offset_of(slot, k));
                if (shows(alpha, k)) {
                    alpha = min(alpha, MOST_ALPHA);
                    sums[k] += light[k] * alpha * channels[slot];
                    light[k] *= 1.0 - alpha;
                }
            }
        }
    }
    [[unroll]] for (uint k = 0; k < PIXELS; k++)
        if (has_pixel(k))
            [[unroll]] for (uint j = 0; j < 4; j++)
                RESULT[4 * pixel_at(k) + j] = floatBitsToUint(sums[k][j]);
}
