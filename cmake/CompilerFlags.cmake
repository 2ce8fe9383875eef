# The language, warnings and sanitizers of every target.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

if(NOT CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    return()
endif()

# Strict C11 hides POSIX in the C library's headers.
add_compile_definitions(_DEFAULT_SOURCE=)

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Wundef -Wformat=2 -Wno-missing-field-initializers)

if(PUMICE_WERROR)
    # A developer's build: keep the assertions too.
    add_compile_options(-Werror -UNDEBUG)
endif()

if(PUMICE_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer -O1 -g1 -UNDEBUG)
    # The sanitizer's runtime calls dlopen for us, and sees an executable's RPATH but not its RUNPATH.
    add_link_options(-fsanitize=address,undefined LINKER:--disable-new-dtags)
endif()
