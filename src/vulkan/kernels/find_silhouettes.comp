// PM_FIND_SILHOUETTES. ir/procedures/silhouettes.c explains the method. A spot is a vec4 of along,
// across, z and w.

#define EDGES (3 * SOURCE0_1)
#define NONE 0xffffffffu

struct crossing {
    uint edge;
    vec4 at;
    bool steep;
};

const crossing nothing = crossing(NONE, vec4(0.0), false);

uint image, axis;
vec2 start, scale; // along the path and across it; the scale is pixels for a unit of clip space

vec4 corner_of(uint corner)
{
    vec4 v = source0_four(4 * (image * EDGES + corner));
    precise vec2 offset = ((axis == 0 ? v.xy : v.yx) - start * v.w) * scale;
    return vec4(offset, v.zw);
}

crossing cross_edge(uint edge, vec4 from, vec4 to)
{
    vec4 low = from.y > 0.0 ? to : from, high = from.y > 0.0 ? from : to;
    if (!(high.y > 0.0 && low.y <= 0.0))
        return nothing;
    precise vec4 at = low + low.y / (low.y - high.y) * (high - low);
    vec2 extent = abs(high.xy * low.w - low.xy * high.w);
    return crossing(edge, at, axis == 1 ? extent.y > 1.001 * extent.x : 1.001 * extent.y >= extent.x);
}

bool is_ahead(vec4 first, vec4 second) { return second.x * first.w >= first.x * second.w; }

crossing leave(uint triangle, uint entry)
{
    vec4 spots[3] = {corner_of(3 * triangle), corner_of(3 * triangle + 1), corner_of(3 * triangle + 2)};
    crossing furthest = nothing;
    [[unroll]] for (uint k = 0; k < 3; k++) {
        crossing next = cross_edge(3 * triangle + k, spots[k], spots[(k + 1) % 3]);
        if (next.edge != NONE && next.edge != entry && (furthest.edge == NONE || is_ahead(furthest.at, next.at)))
            furthest = next;
    }
    return furthest;
}

crossing walk(uint triangle, uint goal)
{
    if (triangle >= EDGES / 3)
        return nothing;
    crossing last = leave(triangle, NONE);
    for (uint steps = 0; steps < LONGEST_WALK; steps++) {
        if (last.edge == NONE || !(last.at.w > 0.0 && last.at.x <= last.at.w))
            break;
        uint twin = uint(source1(last.edge));
        if (twin >= EDGES)
            return last;
        if (twin / 3 == goal)
            break;
        crossing next = leave(twin / 3, twin);
        if (next.edge == NONE || !is_ahead(last.at, next.at))
            return last;
        last = next;
    }
    return nothing;
}

uint find_edge(uint pair)
{
    uint area = RESULT_3 * RESULT_2;
    uvec2 size = uvec2(RESULT_3, RESULT_2), at = uvec2(pair % size.x, pair % area / size.x);
    image = pair / area / 2;
    axis = pair / area % 2;
    size = axis == 0 ? size : size.yx;
    at = axis == 0 ? at : at.yx;
    if (at.x + 1 == size.x)
        return NONE;
    uint pixel = image * area + pair % area;
    uvec2 seen = uvec2(source2(pixel), source2(pixel + (axis == 0 ? 1 : RESULT_3)));
    if (seen.x == seen.y)
        return NONE;

    crossing found = nothing;
    for (uint end = 0; end < 2; end++, seen = seen.yx) {
        vec2 twice = vec2(ivec2(2 * (at + uvec2(end, 0)) + 1 - size));
        start = vec2(divide_exactly(twice.x, float(size.x)), divide_exactly(twice.y, float(size.y)));
        scale = vec2(size) * vec2(end == 0 ? 0.5 : -0.5, 0.5);
        crossing other = walk(seen.x, seen.y);
        if (other.edge != NONE && (found.edge == NONE || other.at.z * found.at.w < found.at.z * other.at.w))
            found = other;
    }
    return found.steep ? found.edge : NONE;
}

void main()
{
    uint pair = GROUP * THREADS + gl_LocalInvocationIndex;
    if (!SPARE_GROUP && pair < RESULT_0 * 2 * RESULT_2 * RESULT_3)
        RESULT[pair] = find_edge(pair);
}
