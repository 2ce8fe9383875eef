// PM_COVER_PIXELS. ir/procedures/cover.c explains the method.

shared vec4 corners[BATCH][3];

// What rounding took from the product of a and b. Halves of 12 bits multiply exactly.
float lost_from(float product, float a, float b)
{
    precise vec2 whole = vec2(a, b), high = uintBitsToFloat(floatBitsToUint(whole) + 0x800u & 0xfffff000u);
    precise vec2 low = whole - high;
    precise float lost = high.x * high.y - product + high.x * low.y + low.x * high.y + low.x * low.y;
    return lost;
}

// The cross product where its two terms round to the same number.
float fine_cross(vec2 p, vec2 q)
{
    precise float product = p.x * q.y;
    precise float area = lost_from(product, p.x, q.y) - lost_from(product, p.y, q.x);
    return area;
}

void draw(uint slot, vec2 centre, inout float nearest, inout uint seen)
{
    vec4 a = corners[slot][0], b = corners[slot][1], c = corners[slot][2];
    precise vec3 w = vec3(a.w, b.w, c.w);
    precise vec3 x = vec3(a.x, b.x, c.x) - centre.x * w, y = vec3(a.y, b.y, c.y) - centre.y * w;
    precise vec3 areas = x.yzx * y.zxy - y.yzx * x.zxy;
    if (any(lessThan(areas, vec3(0.0))) && any(greaterThan(areas, vec3(0.0))))
        return;
    vec3 leans = areas;
    [[unroll]] for (uint k = 0; k < 3; k++) {
        if (areas[k] == 0.0) {
            vec2 p = vec2(x.yzx[k], y.yzx[k]), q = vec2(x.zxy[k], y.zxy[k]);
            areas[k] = fine_cross(p, q);
            leans[k] = areas[k] != 0.0 ? areas[k] : p.y != q.y ? p.y - q.y : q.x - p.x;
        }
    }
    float weight = dot(areas, w), depth = dot(areas, vec3(a.z, b.z, c.z));
    if (!all(greaterThan(leans * sign(weight), vec3(0.0))))
        return;
    depth = divide_exactly(depth, weight);
    if (is_finite(depth) && depth >= -1.0 && depth <= nearest) {
        nearest = depth;
        seen = batch[slot];
    }
}

float centre_of(uint pixel, uint size) { return divide_exactly(float(int(2 * pixel + 1 - size)), float(size)); }

void main()
{
    if (SPARE_GROUP)
        return;
    find_tile(RESULT_1, RESULT_2);
    vec2 centres[PIXELS];
    float nearest[PIXELS];
    uint seen[PIXELS];
    [[unroll]] for (uint k = 0; k < PIXELS; k++) {
        centres[k] = vec2(centre_of(first_pixel.x, image_size.x), centre_of(first_pixel.y + k, image_size.y));
        nearest[k] = 1.0;
        seen[k] = ~0u;
    }
    for (uint count = BATCH; count == BATCH;) {
        count = next_batch();
        for (uint i = gl_LocalInvocationIndex; i < 3 * count; i += THREADS)
            corners[i / 3][i % 3] = source0_four(12 * (image * ITEMS + batch[i / 3]) + 4 * (i % 3));
        barrier();
        for (uint slot = 0; slot < count; slot++)
            [[unroll]] for (uint k = 0; k < PIXELS; k++)
                draw(slot, centres[k], nearest[k], seen[k]);
        barrier();
    }
    [[unroll]] for (uint k = 0; k < PIXELS; k++)
        if (has_pixel(k))
            RESULT[pixel_at(k)] = seen[k];
}
