// Addresses, loads and stores. All of it is in uint, modulo 2^32, so negative strides need no care
// and one comparison checks both ends of a bound.
#include "base/integers.h"
#include "base/minifloat.h"
#include "vulkan/shaders/hooks.h"

const char *pm_write_counters(pm_writer *w, const pm_hook *hook, pm_loop_role role,
                              const char *index)
{
    const pm_kernel *kernel = w->kernel;
    const char *in_range = NULL;
    uint32_t faster = 0;
    int64_t divisor = 1;
    for (int l = pm_last_loop(kernel, role); l >= 0 && kernel->loops[l].role == role; l--) {
        bool padded = w->padded_loops >> l & 1;
        int64_t size = pm_round_up(kernel->loops[l].size, padded ? 4 : 1);
        const char *counter =
            faster ? pm_say(w, "%s / %s", index, pm_uint(w, divisor, faster)) : index;
        if (l > 0 && kernel->loops[l - 1].role == role)
            counter = pm_say(w, "%s %% %s", counter, pm_uint(w, size, 1U << l));
        if (padded && l != hook->loop && pm_has_tail(w, l, 4)) {
            const char *limit = pm_loop_size(w, l);
            in_range = pm_say(w, "%s < %s", counter, limit);
            counter = pm_say(w, "min(%s, %s - 1)", counter, limit);
        }
        pm_write(w, "    uint i%d = %s;\n", l, counter);
        divisor *= size;
        faster |= 1U << l;
    }
    return in_range;
}

static bool others_divide_by(const pm_kernel *kernel, const pm_access *access, int loop,
                             int64_t unit)
{
    for (int l = 0; l < kernel->loop_count; l++)
        if (l != loop && access->at.stride[l] % unit)
            return false;
    for (int k = 0; k < access->index_count; k++)
        if (access->index_stride[k] % unit)
            return false;
    return true;
}

bool pm_is_aligned(const pm_kernel *kernel, const pm_access *access, int loop, int width)
{
    if (loop < 0 || access->at.stride[loop] != 1 || access->at.offset % width)
        return false;
    for (int k = 0; k < access->index_count; k++)
        if (kernel->steps[access->index[k]].loops >> loop & 1)
            return false;
    // A bound along the loop must flip between vectors only.
    for (int b = 0; b < access->bound_count; b++) {
        const pm_access bound = {.at = access->bounds[b].at};
        if (bound.at.stride[loop] &&
            (access->bounds[b].limit % width || !pm_is_aligned(kernel, &bound, loop, width)))
            return false;
    }
    return others_divide_by(kernel, access, loop, width);
}

bool pm_stores_whole_vectors(const pm_program *program, const pm_kernel *kernel, int loop)
{
    const pm_access *store = &kernel->store;
    const pm_buffer *buffer = &program->buffers[store->buffer];
    if (!pm_is_aligned(kernel, store, loop, 4))
        return false;
    // What is left of the last vector falls into the row's padding, or the buffer's.
    int64_t size = kernel->loops[loop].size;
    return size % 4 == 0 || (store->at.offset % buffer->row_pitch + size == buffer->row_length &&
                             others_divide_by(kernel, store, loop, buffer->row_pitch) &&
                             (buffer->row_pitch % 4 == 0 || buffer->row_pitch == buffer->count));
}

static const char *plus(pm_writer *w, const char *sum, const char *term, int64_t stride)
{
    if (stride != 1)
        term = pm_say(w, "%s * %s", term, pm_uint(w, stride, UINT32_MAX));
    return sum ? pm_say(w, "%s + %s", sum, term) : term;
}

// What a thread's loads have in common comes first. What becomes a constant when loops are unrolled
// is summed apart, so that the compiler sees which addresses are equal. Lanes past the end repeat
// the last element.
static const char *sum_of(pm_writer *w, const pm_hook *hook, const pm_linear *linear,
                          bool each_lane)
{
    const char *common = NULL,
               *near = linear->offset ? pm_uint(w, linear->offset, UINT32_MAX) : NULL;
    for (int l = 0; l < w->kernel->loop_count; l++) {
        if (!linear->stride[l])
            continue;
        bool by_lane = each_lane && l == hook->loop, clamped = by_lane && pm_has_tail(w, l, 4);
        const char *counter = clamped ? pm_say(w, "min(i%d + j, %s - 1)", l, pm_loop_size(w, l))
                                      : pm_say(w, "i%d", l);
        const char **sum = w->kernel->loops[l].role == PM_LOOP_INNER ? &near : &common;
        *sum = plus(w, *sum, counter, linear->stride[l]);
        if (by_lane && !clamped)
            near = plus(w, near, "j", linear->stride[l]);
    }
    return common && near ? pm_say(w, "%s + (%s)", common, near)
           : common       ? common
           : near         ? near
                          : "0u";
}

const char *pm_address(pm_writer *w, const pm_hook *hook, const pm_access *access, bool each_lane)
{
    const char *address = sum_of(w, hook, &access->at, each_lane);
    for (int k = 0; k < access->index_count; k++) {
        const char *index = pm_lane_of(w, hook, access->index[k]);
        const char *limit = pm_uint(w, access->index_limit[k], UINT32_MAX);
        bool wide = w->kernel->steps[access->index[k]].type == PUMICE_INT64;
        address = pm_say(
            w, wide ? "%s + clamp_index(%s, %s) * %s" : "%s + min(uint(max(%s, 0)), %s - 1) * %s",
            address, index, limit, pm_uint(w, access->index_stride[k], UINT32_MAX));
    }
    return address;
}

const char *pm_condition(pm_writer *w, const pm_hook *hook, const pm_access *access, bool each_lane)
{
    const char *all = NULL;
    for (int b = 0; b < access->bound_count; b++) {
        const char *at = sum_of(w, hook, &access->bounds[b].at, each_lane);
        const char *one = pm_say(w, "%s < %s", at, pm_uint(w, access->bounds[b].limit, UINT32_MAX));
        // Not &&, which would branch.
        all = all ? pm_say(w, "all(bvec2(%s, %s))", all, one) : one;
    }
    return all;
}

static const char *texel(pm_writer *w, int buffer, const char *address)
{
    const char *width = pm_uint(w, w->context->images[buffer].width, UINT32_MAX);
    return pm_say(w, "ivec2((%s) / 4 %% %s, (%s) / 4 / %s)", address, width, address, width);
}

static const char *fetch_texel(pm_writer *w, int buffer, const char *address,
                               pm_vk_weight_format format)
{
    const char *image = pm_bind(w, buffer, PM_VIEW_IMAGE, format);
    return pm_say(w, "texelFetch(%s, %s, 0)", image, texel(w, buffer, address));
}

// The element of fewer than 32 bits that starts at bit `shift` of `word`.
static const char *extract(pm_writer *w, pumice_type type, const char *word, const char *shift)
{
    bool sign = pm_type_is_signed(type) && !pm_type_is_float(type);
    const char *code = pm_say(w, "bitfieldExtract(%s(%s), int(%s), %zu)", sign ? "int" : "uint",
                              word, shift, pumice_type_bits(type));
    if (!pm_type_is_float(type))
        return type == PUMICE_BOOL ? pm_say(w, "(%s != 0)", code) : code;
    if (type == PUMICE_FLOAT16 || type == PUMICE_BFLOAT16)
        return pm_say(
            w, type == PUMICE_FLOAT16 ? "unpackHalf2x16(%s).x" : "uintBitsToFloat(%s << 16)", code);
    w->uses_minifloats = true;
    if (type == PUMICE_FLOAT8_E8M0)
        return pm_say(w, "decode_e8m0(%s)", code);
    const pm_minifloat *format = pm_minifloat_format(type);
    return pm_say(w, "decode_minifloat(%s, %d, %d, %uu, %uu, %uu, %s)", code, format->mantissa_bits,
                  format->bias, format->sign, format->largest, format->nan,
                  format->has_infinity ? "true" : "false");
}

// Booleans are stored in words, when a kernel wrote them.
static const char *from_words(pm_writer *w, const pm_buffer *buffer, const char *words, bool vector)
{
    const char *convert = buffer->storage == PUMICE_FLOAT32 ? "uintBitsToFloat"
                                                            : pm_glsl_type(w, buffer->type, vector);
    return pm_say(w, "%s(%s)", convert, words);
}

const char *pm_load_element(pm_writer *w, int buffer, const char *address)
{
    const pm_buffer *source = &w->context->program->buffers[buffer];
    size_t bits = pumice_type_bits(source->storage);
    if (pm_is_image(w->context, buffer))
        return pm_say(w, "%s[(%s) %% 4]", fetch_texel(w, buffer, address, 0), address);
    if (bits == 64)
        return pm_say(w, "%s[%s]", pm_bind(w, buffer, PM_VIEW_PAIRS, 0), address);
    const char *words = pm_bind(w, buffer, PM_VIEW_WORDS, 0);
    if (bits == 32)
        return from_words(w, source, pm_say(w, "%s[%s]", words, address), false);
    return extract(w, source->storage, pm_say(w, "%s[(%s) / %zu]", words, address, 32 / bits),
                   pm_say(w, "(%s) %% %zu * %zu", address, 32 / bits, bits));
}

const char *pm_load_vector(pm_writer *w, int buffer, const char *address,
                           pm_vk_weight_format format)
{
    const pm_buffer *source = &w->context->program->buffers[buffer];
    size_t bits = pumice_type_bits(source->storage);
    if (pm_is_image(w->context, buffer))
        return fetch_texel(w, buffer, address, format);
    if (bits == 32)
        return from_words(
            w, source,
            pm_say(w, "%s[(%s) / 4]", pm_bind(w, buffer, PM_VIEW_QUADS, format), address), true);
    if (source->storage == PUMICE_FLOAT16)
        return pm_say(w, "unpack_halves(%s[(%s) / 4])", pm_bind(w, buffer, PM_VIEW_PAIRS, format),
                      address);
    if (bits > 8)
        return NULL;
    const char *word =
        pm_say(w, "%s[(%s) / %zu]", pm_bind(w, buffer, PM_VIEW_WORDS, format), address, 32 / bits);
    const char *first = bits == 8 ? "0" : pm_say(w, "(%s) %% %zu", address, 32 / bits);
    const char *lanes[4];
    for (int j = 0; j < 4; j++)
        lanes[j] = extract(w, source->storage, word, pm_say(w, "(%s + %d) * %zu", first, j, bits));
    return pm_say(w, "%s(%s, %s, %s, %s)", pm_glsl_type(w, source->type, true), lanes[0], lanes[1],
                  lanes[2], lanes[3]);
}

static const char *store_element(pm_writer *w, const pm_hook *hook)
{
    const pm_kernel *kernel = w->kernel;
    int buffer = kernel->store.buffer;
    const pm_buffer *target = &w->context->program->buffers[buffer];
    const char *address = pm_address(w, hook, &kernel->store, true);
    const char *value = pm_lane_of(w, hook, kernel->result);
    if (kernel->combine != PM_OP_REPLACE) {
        const char *old =
            target->storage == PUMICE_FLOAT16
                ? pm_say(w, "float(%s[%s])", pm_bind(w, buffer, PM_VIEW_HALVES, 0), address)
                : pm_load_element(w, buffer, address);
        value = pm_formula(w, kernel->combine, target->type, target->type,
                           (const char *[]){old, value});
    }
    if (target->storage == PUMICE_FLOAT16)
        return pm_say(w, "%s[%s] = float16_t(%s)", pm_bind(w, buffer, PM_VIEW_HALVES, 0), address,
                      value);
    if (pumice_type_bits(target->storage) == 64)
        return pm_say(w, "%s[%s] = %s", pm_bind(w, buffer, PM_VIEW_PAIRS, 0), address, value);
    return pm_say(w, "%s[%s] = %s(%s)", pm_bind(w, buffer, PM_VIEW_WORDS, 0), address,
                  target->storage == PUMICE_FLOAT32 ? "floatBitsToUint" : "uint", value);
}

static const char *store_vector(pm_writer *w, const pm_hook *hook)
{
    int buffer = w->kernel->store.buffer;
    pumice_type storage = w->context->program->buffers[buffer].storage;
    const char *address = pm_address(w, hook, &w->kernel->store, false);
    const char *value = pm_whole(w, hook, w->kernel->result);
    if (pm_is_image(w->context, buffer)) {
        const char *image = pm_bind(w, buffer, PM_VIEW_IMAGE, 0);
        if (storage == PUMICE_FLOAT16) // an image may round towards zero, and that bias adds up
            value = pm_say(w, "to_half_precision(%s)", value);
        return pm_say(w, "imageStore(%s, %s, %s)", image, texel(w, buffer, address), value);
    }
    bool halves = storage == PUMICE_FLOAT16;
    return pm_say(w, "%s[(%s) / 4] = %s(%s)",
                  pm_bind(w, buffer, halves ? PM_VIEW_PAIRS : PM_VIEW_QUADS, 0), address,
                  halves                      ? "pack_halves"
                  : storage == PUMICE_FLOAT32 ? "floatBitsToUint"
                                              : "uvec4",
                  value);
}

void pm_write_store(pm_writer *w, const pm_hook *hook)
{
    const pm_program *program = w->context->program;
    bool wide = pumice_type_bits(program->buffers[w->kernel->store.buffer].storage) == 64;
    if (hook->loop < 0) {
        pm_write(w, "    %s;\n", store_element(w, hook));
    } else if (!wide && pm_stores_whole_vectors(program, w->kernel, hook->loop)) {
        pm_write(w, "    %s;\n", store_vector(w, hook));
    } else {
        const char *exists = pm_lane_exists(w, hook);
        pm_write(w, "    EACH_LANE(if (%s) %s)\n", exists ? exists : "true",
                 store_element(w, hook));
    }
}
