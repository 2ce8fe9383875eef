# Each file of isa/ defines the vector layer of one instruction set, and includes the routines that
# are written over it. Only that file is compiled for that set, so one binary runs on any processor
# of its architecture.

function(pumice_instruction_set name)
    set(source ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/isa/${name}.c)
    target_sources(pumice_objects PRIVATE ${source})
    # Only an explicit vec_fma may fuse: a map rounds after each step, as the reference does.
    set_source_files_properties(${source} PROPERTIES
                                COMPILE_OPTIONS "-ffp-contract=off;-fno-math-errno;${ARGN}")
endfunction()

pumice_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    set(avx2 -mavx2 -mfma -mprfchw)
    if(MINGW AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
        # There GCC aligns the stack to only 16 bytes, yet may spill with aligned moves.
        list(APPEND avx2 -Wa,-muse-unaligned-vector-move)
    endif()
    set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    pumice_instruction_set(avx2 ${avx2})
    pumice_instruction_set(avx2_vnni ${avx2})
    pumice_instruction_set(avx512 ${avx512})
    pumice_instruction_set(avx512_vnni ${avx512} -mavx512vnni)
    pumice_instruction_set(avx512_bf16 ${avx512})
    pumice_instruction_set(amx ${avx512})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
    pumice_instruction_set(neon)
    pumice_instruction_set(neon_dot -march=armv8.2-a+dotprod)
    pumice_instruction_set(neon_fp16 -march=armv8.2-a+fp16fml)
endif()
