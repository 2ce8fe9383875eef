// What the fragments of docs/builder.md assume, and checks of what they leave.
#include <assert.h>
#include <pumice/custom.h>
#include <stdio.h>

#include "snippet2.inc"

static pumice_value add_custom(pumice_builder *b, const char *op_type, pumice_value x)
{
    pumice_node node =
        PUMICE_NODE(.op_type = op_type, .domain = "example", .inputs = &x, .input_count = 1);
    return pumice_builder_node(b, &node, NULL);
}

int main(void)
{
    pumice_model *model;
    pumice_error error;
#include "snippet1.inc"

    assert(!pumice_builder_create(NULL, &b, NULL));
    x = add_custom(b, "Gate", pumice_builder_call(b, model, NULL, 0, NULL, NULL));
    pumice_builder_output(b, NULL, add_custom(b, "Rank", x));
    assert(!pumice_builder_finish(b, &model, NULL));
    pumice_session *session;
    pumice_tensor *input, *rank = NULL;
    assert(!pumice_session_create(NULL, model, &with_operators, &session, NULL));
    assert(!pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){5, 3}, 2, NULL, &input, NULL));
    assert(!pumice_session_run(session, (const pumice_tensor *[]){input}, 1, &rank, 1, NULL));
    assert(*(int64_t *)pumice_tensor_data(rank) == 2);
}
