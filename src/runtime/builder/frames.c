// Putting the operator Frame in front of a model.
#include "pumice/frames.h"

#include <string.h>

#include "base/integers.h"
#include "runtime/arguments.h"
#include "runtime/builder/draft.h"

// The picture that a model's input takes, with -1 for a size that is open.
typedef struct picture {
    const pumice_value_info *info;
    bool channels_last;
    int64_t channels, height, width;
} picture;

typedef struct attribute_list {
    pumice_attribute items[12];
    int64_t numbers[12];
    size_t count;
} attribute_list;

static pumice_status find_input(const pm_model_graph *graph, const char *name, size_t *index,
                                pumice_error *err)
{
    for (*index = 0; *index < graph->input_count; ++*index) {
        if (!name || strcmp(graph->inputs[*index].info.name, name) == 0)
            return PUMICE_OK;
    }
    return pm_fail(err, PUMICE_INVALID_ARGUMENT, "the model has no input \"%.200s\"",
                   name ? name : "");
}

// How likely an axis of this size is to be the channels; 0 if it cannot be.
static int likelihood(int64_t size)
{
    return size == 3 ? 3 : size == 1 ? 2 : size < 0;
}

static pumice_status find_picture(const pumice_value_info *info, pumice_layout layout, picture *out,
                                  pumice_error *err)
{
    static const int64_t open[] = {-1, -1, -1};
    const int64_t *dims = info->rank >= 3 ? info->shape + info->rank - 3 : open;
    bool last = layout ? layout == PUMICE_LAYOUT_NHWC : likelihood(dims[2]) > likelihood(dims[0]);
    *out = (picture){info, last, dims[last ? 2 : 0], dims[!last], dims[1 + !last]};
    if ((info->rank >= 0 && info->rank < 3) || !likelihood(out->channels))
        return pm_fail(err, PUMICE_INVALID_ARGUMENT,
                       "input \"%.200s\" is no picture with 1 or 3 channels, as NCHW or NHWC",
                       info->name);
    return PUMICE_OK;
}

static void add_list(attribute_list *list, const char *name, pumice_attribute_kind kind,
                     const void *data, uint32_t count)
{
    if (data)
        list->items[list->count++] = (pumice_attribute){name, data, count, kind};
}

// A number that is not positive is left to its default.
static void add_number(attribute_list *list, const char *name, int64_t number)
{
    list->numbers[list->count] = number;
    add_list(list, name, PUMICE_ATTRIBUTE_INT, number > 0 ? &list->numbers[list->count] : NULL, 1);
}

static void add_choice(pumice_builder *b, attribute_list *list, const char *name, unsigned choice,
                       const char *const *words, size_t count)
{
    if (choice >= count)
        pm_misuse(b, "the option %s cannot be %d", name, (int)choice);
    else
        add_list(list, name, PUMICE_ATTRIBUTE_STRING, words[choice], 1);
}

static int64_t choose_size(pumice_builder *b, const char *name, int32_t asked, int64_t declared,
                           bool resizable)
{
    if (asked < 0 || (asked && declared >= 0 && asked != declared && !resizable) || declared == 0)
        pm_misuse(b, "the %s cannot be %d for this model", name, asked);
    return asked ? asked : declared;
}

static pumice_value add_frame(pumice_builder *b, const pumice_frame_options *options,
                              const picture *p, bool resizable, const pumice_value inputs[2])
{
    static const char *const formats[] = {"rgb", "bgr", "grey", "rgba", "bgra", "nv12", "nv21"};
    static const char *const spaces[] = {"bt601", "bt601_limited", "bt709", "bt709_limited"};
    static const char *const filters[] = {"bilinear", "nearest", "antialias"};
    static const char *const borders[] = {NULL, "black", "edge"};
    pumice_pixels channels = p->channels == 1 ? PUMICE_PIXELS_GREY : options->channels;
    uint32_t channel_count = channels == PUMICE_PIXELS_GREY ? 1 : 3;
    if (p->channels > channel_count)
        pm_misuse(b, "the model takes 3 channels, not grey");
    int64_t region[4];
    for (size_t i = 0; i < PM_COUNT(region); i++)
        region[i] = options->region[i];

    attribute_list list = {0};
    add_choice(b, &list, "format", options->format, formats, PM_COUNT(formats));
    add_choice(b, &list, "channels", channels, formats, PUMICE_PIXELS_GREY + 1);
    add_choice(b, &list, "yuv", options->yuv, spaces, PM_COUNT(spaces));
    add_choice(b, &list, "filter", options->filter, filters, PM_COUNT(filters));
    add_choice(b, &list, "border", options->warp, borders, PM_COUNT(borders));
    add_number(&list, "height", choose_size(b, "height", options->height, p->height, resizable));
    add_number(&list, "width", choose_size(b, "width", options->width, p->width, resizable));
    add_number(&list, "channels_last", p->channels_last);
    add_number(&list, "to", p->info->type);
    add_list(&list, "region", PUMICE_ATTRIBUTE_INTS, region, PM_COUNT(region));
    add_list(&list, "mean", PUMICE_ATTRIBUTE_FLOATS, options->mean, channel_count);
    add_list(&list, "scale", PUMICE_ATTRIBUTE_FLOATS, options->scale, channel_count);
    pumice_node node =
        PUMICE_NODE(.op_type = "Frame", .domain = "pumice", .inputs = inputs, .input_count = 2,
                    .attributes = list.items, .attribute_count = list.count);
    return pumice_builder_node(b, &node, NULL);
}

// Gives a batch of pictures the model's own rank. Where the model fixes the size of its batch, one
// picture fills it.
static pumice_value fit_batch(pumice_builder *b, const pumice_value_info *info, bool resizable,
                              pumice_value x)
{
    if (info->rank < 0)
        return x;
    int64_t dims[PM_MAX_RANK + 1] = {0}, *own = dims + 1;
    for (int axis = 0; axis < info->rank; axis++)
        own[axis] = axis < info->rank - 3 && !resizable ? pm_max(info->shape[axis], 1) : 1;
    x = PUMICE_APPLY(
        b, "Expand", x,
        pumice_builder_constant(b, NULL, PUMICE_INT64, &(int64_t){info->rank}, 1, own));
    if (info->rank > 3)
        return x;
    return PUMICE_APPLY(b, "Squeeze", x,
                        pumice_builder_constant(b, NULL, PUMICE_INT64, &(int64_t){1}, 1, dims));
}

static void build(pumice_builder *b, pumice_model *model, size_t index,
                  const pumice_frame_options *options, const picture *p)
{
    const pm_model_graph *graph = &model->content.graph;
    pumice_value *values =
        PM_SCRATCH(&b->reader, pumice_value, graph->input_count + graph->output_count);
    pm_value_index names;
    if (!values || !pm_allocated(&b->reader, pm_index_values(&b->reader.scratch, graph, &names)))
        return;
    for (size_t i = 0; i < graph->input_count; i++) {
        const pm_declaration *input = &graph->inputs[i];
        if (i == index) {
            values[i] = pumice_builder_input(b, input->info.name, PUMICE_UINT8, NULL, -1);
            continue;
        }
        values[i] = pm_draft_define(b, input->info.name) + 1;
        pm_draft_add_input(b, values[i] - 1, input);
    }
    pumice_value inputs[2] = {values[index]};
    if (options->warp)
        inputs[1] = pumice_builder_input(b, "matrix", PUMICE_FLOAT32, NULL, -1);
    bool resizable = graph->inputs[index].resizable;
    b->reserved = &names; // so that the model's values keep their names
    values[index] = fit_batch(b, p->info, resizable, add_frame(b, options, p, resizable, inputs));
    b->reserved = NULL;

    pumice_value *outputs = values + graph->input_count;
    pumice_builder_call(b, model, values, graph->input_count, NULL, outputs);
    for (size_t i = 0; i < graph->output_count; i++)
        pumice_builder_output(b, NULL, outputs[i]);
}

static void describe_as(pm_model *whole, const pm_model *part)
{
    whole->graph.name = part->graph.name;
    whole->format = part->format;
    whole->producer_name = part->producer_name;
    whole->producer_version = part->producer_version;
    whole->domain = part->domain;
    whole->description = part->description;
    whole->graph_description = part->graph_description;
    whole->version = part->version;
    whole->metadata = part->metadata;
    whole->metadata_count = part->metadata_count;
}

pumice_status pumice_model_with_frames(pumice_model *model, const pumice_frame_options *options,
                                       pumice_model **out, pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    PM_REQUIRE(error, model, "model");
    pumice_frame_options own;
    PM_TRY(pm_read_options(&own, sizeof own, options, error));
    if ((unsigned)own.layout > PUMICE_LAYOUT_NHWC)
        return pm_fail(error, PUMICE_INVALID_ARGUMENT, "%d is not a layout", own.layout);
    size_t index;
    picture p;
    PM_TRY(find_input(&model->content.graph, own.input, &index, error));
    PM_TRY(find_picture(&model->content.graph.inputs[index].info, own.layout, &p, error));

    pumice_builder_options with_allocator = PUMICE_BUILDER_OPTIONS(.allocator = &model->allocator);
    pumice_builder *b;
    PM_TRY(pumice_builder_create(&with_allocator, &b, error));
    build(b, model, index, &own, &p);
    pumice_status status = pumice_builder_finish(b, out, error);
    pumice_builder_free(b);
    if (status == PUMICE_OK)
        describe_as(&(*out)->content, &model->content);
    return status;
}
