# Each NAME.c is a libFuzzer target, built as tests/fuzz/fuzz_NAME by the preset "fuzz". Other builds
# only compile them.

string(FIND "${CMAKE_C_FLAGS}" fuzzer-no-link position)

foreach(name load run)
    if(position LESS 0)
        add_library(fuzz_${name} OBJECT ${name}.c)
    else()
        add_executable(fuzz_${name} ${name}.c)
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    endif()
    target_link_libraries(fuzz_${name} PRIVATE pumice_test_support)
endforeach()

if(position GREATER_EQUAL 0)
    # With coverage and every check, the unrolled vector routines take minutes each to compile.
    file(GLOB vectors ${PROJECT_SOURCE_DIR}/src/cpu/isa/*.c)
    set_property(SOURCE ${vectors} DIRECTORY ${PROJECT_SOURCE_DIR} APPEND PROPERTY COMPILE_OPTIONS
                 -O0 -fno-sanitize=fuzzer-no-link,undefined)
endif()
