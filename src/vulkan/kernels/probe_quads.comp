#version 450
// Checks that 16x16 cooperative matrices are spread over a subgroup as product_quads.comp assumes.
// Each of the 32 lanes writes 1 if it holds the expected elements.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require

layout(local_size_x = 32) in;
layout(binding = 0) writeonly buffer Verdicts { uint verdicts[32]; };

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

    bool expected = a.length() == 8 && b.length() == 8 && sum.length() == 8;
    for (int i = 0; expected && i < 8; i++) {
        uint quad = lane / 4, pair = lane % 4 * 2 + i % 2, near = i / 2 % 2 * 8, far = i / 4 * 8;
        expected = uint(a[i]) == (quad + near) * 16 + pair + far &&
                   uint(b[i]) == (pair + near) * 16 + quad + far &&
                   uint(sum[i]) == (quad + near) * 16 + pair + far;
    }
    verdicts[lane] = uint(expected);
}
