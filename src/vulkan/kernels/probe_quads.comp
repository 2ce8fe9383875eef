#version 450
// Checks that 16x16 cooperative matrices are spread over a subgroup as product_quads.comp assumes.
// For each of A, B and the sum, each lane answers where it holds the eight elements that it should:
// 4 bits for each of them. It answers 0 if it lacks one.
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require

layout(local_size_x = 32) in;
layout(binding = 0) writeonly buffer Answers { uint answers[32][3]; };

shared float16_t halves[256];
shared float singles[256];

void main()
{
    uint lane = gl_SubgroupInvocationID;
    for (uint at = lane; at < 256; at += 32) {
        halves[at] = float16_t(at);
        singles[at] = float(at);
    }
    barrier();

    coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA> a;
    coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseB> b;
    coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator> sum;
    coopMatLoad(a, halves, 0, 16, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(b, halves, 0, 16, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(sum, singles, 0, 16, gl_CooperativeMatrixLayoutRowMajor);

    uvec3 orders = uvec3(0), found = uvec3(0);
    [[unroll]] for (uint element = 0; element < 8; element++) {
        uint quad = lane / 4, pair = lane % 4 * 2 + element % 2;
        uint near = element / 2 % 2 * 8, far = element / 4 * 8;
        uint by_rows = (quad + near) * 16 + pair + far, by_columns = (pair + near) * 16 + quad + far;
        [[unroll]] for (int i = 0; i < min(min(a.length(), b.length()), sum.length()); i++) {
            uvec3 here = uvec3(equal(vec3(a[i], b[i], sum[i]), vec3(by_rows, by_columns, by_rows)));
            orders |= here * i << element * 4;
            found += here;
        }
    }
    bool eight_each = a.length() == 8 && b.length() == 8 && sum.length() == 8;
    for (uint use = 0; use < 3; use++)
        answers[lane][use] = eight_each && found[use] == 8 ? orders[use] : 0;
}
