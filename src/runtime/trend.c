#include "runtime/trend.h"

#include "base/error.h"

pumice_status pm_trend_follow(pm_trend *trend, pumice_tensor *const *inputs, size_t count,
                              pm_arena *arena, pumice_error *err)
{
    if (!trend->last) {
        trend->last = PM_NEW(arena, pm_shape, 2 * count);
        if (!trend->last)
            return pm_out_of_memory(err);
        trend->step = trend->last + count;
    }
    bool repeats = true, moves = false;
    for (size_t i = 0; i < count; i++) {
        const pm_shape *now = &inputs[i]->shape;
        bool comparable = now->rank == trend->last[i].rank;
        repeats &= comparable;
        for (int axis = 0; axis < now->rank; axis++) {
            int64_t step = comparable ? now->dims[axis] - trend->last[i].dims[axis] : 0;
            repeats &= step == trend->step[i].dims[axis];
            moves |= step != 0;
            trend->step[i].dims[axis] = step;
        }
        trend->last[i] = *now;
    }
    trend->streak = repeats && moves ? trend->streak + 1 : 0;
    trend->futile &= trend->streak > 0;
    return PUMICE_OK;
}

bool pm_trend_predict(const pm_trend *trend, size_t input, size_t runs, pm_shape *shape)
{
    *shape = trend->last[input];
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t step = trend->step[input].dims[axis];
        double size = (double)shape->dims[axis] + (double)step * (double)runs;
        if (size < 0 || size > INT32_MAX)
            return false;
        shape->dims[axis] += step * (int64_t)runs;
    }
    return true;
}
