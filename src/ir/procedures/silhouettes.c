// The silhouette edge between two neighbouring pixels.
//
// A walk follows the line from one centre to the other across the mesh, from the triangle that the
// first pixel sees, until the surface ends or folds back. So the edge is found even when its own
// triangle covers no pixel, as is usual where a fine mesh turns away.
#include <math.h>

#include "base/integers.h"
#include "ir/procedures/procedures.h"

// The line from a pixel's centre to its neighbour's.
typedef struct path {
    const float *corners; // of its image
    const int32_t *twins;
    int64_t edge_count;
    int axis;
    float start[2], step[2]; // along the axis, and across it; a step is a pixel
} path;

// A point in homogeneous pixels from the path's start.
typedef struct spot {
    float along, across, z, w;
} spot;

typedef struct crossing {
    int32_t edge; // -1 for none
    spot at;
    bool steep; // the edge runs more across the path than along it
} crossing;

static spot corner_of(const path *p, int64_t corner)
{
    const float *v = p->corners + 4 * corner;
    return (spot){(v[p->axis] - p->start[0] * v[3]) / p->step[0],
                  (v[1 - p->axis] - p->start[1] * v[3]) / p->step[1], v[2], v[3]};
}

// The same for an edge and its twin, and exact at a corner.
static crossing cross_edge(const path *p, int32_t edge)
{
    spot from = corner_of(p, edge), to = corner_of(p, edge / 3 * 3 + (edge + 1) % 3);
    if ((from.across > 0) == (to.across > 0))
        return (crossing){-1};
    spot low = from.across > 0 ? to : from, high = from.across > 0 ? from : to;
    float share = low.across / (low.across - high.across);
    float run = fabsf(high.along * low.w - low.along * high.w);
    float rise = fabsf(high.across * low.w - low.across * high.w);
    return (crossing){edge,
                      {low.along + share * (high.along - low.along), 0,
                       low.z + share * (high.z - low.z), low.w + share * (high.w - low.w)},
                      // The margin gives a diagonal to one axis, however it is rounded.
                      p->axis ? rise > 1.001f * run : 1.001f * rise >= run};
}

static bool is_ahead(spot first, spot second)
{
    return (double)second.along * first.w >= (double)first.along * second.w;
}

// Where the line leaves a triangle, other than by the edge `entry`.
static crossing leave(const path *p, int32_t triangle, int32_t entry)
{
    crossing furthest = {-1};
    for (int32_t edge = 3 * triangle; edge < 3 * triangle + 3; edge++) {
        crossing next = edge == entry ? (crossing){-1} : cross_edge(p, edge);
        if (next.edge >= 0 && (furthest.edge < 0 || is_ahead(furthest.at, next.at)))
            furthest = next;
    }
    return furthest;
}

static crossing walk(const path *p, int32_t triangle, int32_t goal)
{
    if (triangle < 0 || triangle >= p->edge_count / 3)
        return (crossing){-1};
    crossing last = leave(p, triangle, -1);
    for (int steps = 0; steps < PM_LONGEST_WALK; steps++) {
        if (last.edge < 0 || !(last.at.w > 0 && last.at.along <= last.at.w))
            break;
        int32_t twin = p->twins[last.edge];
        if (twin < 0 || twin >= p->edge_count)
            return last;
        if (twin / 3 == goal)
            break;
        crossing next = leave(p, twin / 3, twin);
        if (next.edge < 0 || !is_ahead(last.at, next.at))
            return last;
        last = next;
    }
    return (crossing){-1};
}

static float centre(int64_t pixel, int64_t size)
{
    return (float)(2 * pixel + 1 - size) / (float)size;
}

static int32_t find_edge(const pm_procedure_data *data, int64_t pair)
{
    const int64_t size[] = {data->use->result[3], data->use->result[2]}, area = size[0] * size[1];
    const int64_t at[] = {pair % size[0], pair % area / size[0]}, image = pair / area / 2;
    int axis = (int)(pair / area % 2);
    if (at[axis] + 1 == size[axis])
        return -1;
    const int32_t *cover = (const int32_t *)data->sources[2] + image * area + pair % area;
    int32_t first = cover[0], second = cover[axis ? size[0] : 1];
    if (first == second)
        return -1;

    int64_t edges = 3 * data->use->sources[0][1];
    path p = {(const float *)data->sources[0] + 4 * edges * image,
              data->sources[1],
              edges,
              axis,
              {centre(at[axis], size[axis]), centre(at[1 - axis], size[1 - axis])},
              {2 / (float)size[axis], 2 / (float)size[1 - axis]}};
    crossing found = walk(&p, first, second);
    p.start[0] = centre(at[axis] + 1, size[axis]);
    p.step[0] = -p.step[0];
    crossing other = walk(&p, second, first);
    if (other.edge >= 0 && (found.edge < 0 || other.at.z * found.at.w < found.at.z * other.at.w))
        found = other;
    return found.steep ? found.edge : -1;
}

static int64_t count_pairs(const pm_procedure_use *use)
{
    return use->result[0] * 2 * use->result[2] * use->result[3];
}

static int64_t count_parts(const pm_procedure_use *use)
{
    return pm_ceil_div(count_pairs(use), PM_PAIRS_IN_PART);
}

static void find_edges(const pm_procedure_data *data, int64_t part)
{
    int64_t end = pm_min((part + 1) * PM_PAIRS_IN_PART, count_pairs(data->use));
    for (int64_t pair = part * PM_PAIRS_IN_PART; pair < end; pair++)
        ((int32_t *)data->result)[pair] = find_edge(data, pair);
}

const pm_procedure_rules pm_find_silhouettes = {"find_silhouettes", count_parts, find_edges,
                                                200 * PM_PAIRS_IN_PART};
