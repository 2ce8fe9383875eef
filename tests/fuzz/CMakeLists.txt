# The libFuzzer targets, built as tests/fuzz/fuzz_NAME by the preset "fuzz". Other builds only
# compile them.

string(FIND "${CMAKE_C_FLAGS}" fuzzer-no-link position)

# fuzz_target(NAME [SOURCE]... [BORROWS SOURCE...]): BORROWS are compiled only to be linked.
function(fuzz_target name)
    cmake_parse_arguments(PARSE_ARGV 1 target "" "" BORROWS)
    if(position LESS 0)
        add_library(fuzz_${name} OBJECT ${name}.c ${target_UNPARSED_ARGUMENTS})
    else()
        list(TRANSFORM target_BORROWS PREPEND ${PROJECT_SOURCE_DIR}/)
        add_executable(fuzz_${name} ${name}.c ${target_UNPARSED_ARGUMENTS} ${target_BORROWS})
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    endif()
    target_link_libraries(fuzz_${name} PRIVATE pumice_test_support)
endfunction()

fuzz_target(load BORROWS tests/fuzz/mutator.c)
fuzz_target(run running.c mutator.c paper_gpu.c)
fuzz_target(derive BORROWS tests/fuzz/running.c tests/fuzz/mutator.c)
fuzz_target(npy BORROWS cli/npy.c cli/system.c cli/tensors.c cli/text.c)
fuzz_target(cache)

if(position GREATER_EQUAL 0)
    pumice_use(fuzz_npy PRIVATE jansson jansson.h)

    set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/base/arena.c DIRECTORY ${PROJECT_SOURCE_DIR}
                 APPEND PROPERTY COMPILE_DEFINITIONS PM_FUZZING)
    # With coverage and every check, the unrolled vector routines take minutes each to compile.
    file(GLOB vectors ${PROJECT_SOURCE_DIR}/src/cpu/isa/*.c)
    set_property(SOURCE ${vectors} DIRECTORY ${PROJECT_SOURCE_DIR} APPEND PROPERTY COMPILE_OPTIONS
                 -O0 -fno-sanitize=fuzzer-no-link,undefined)
    # The search should not be drawn to the mutator's own branches.
    set_property(SOURCE mutator.c APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()
