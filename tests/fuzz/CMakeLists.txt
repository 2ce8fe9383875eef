# Each NAME.c is a libFuzzer target, built as tests/fuzz/fuzz_NAME by the preset "fuzz". Other builds
# only compile them.

foreach(name load run)
    if(CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
        add_executable(fuzz_${name} ${name}.c)
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
        add_library(fuzz_${name} OBJECT ${name}.c)
    endif()
    target_link_libraries(fuzz_${name} PRIVATE pumice_test_support)
endforeach()
