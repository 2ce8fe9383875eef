# The Vulkan back end's dependencies and embedded GLSL. The loader is opened at run time, never
# linked.

find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)
find_package(glslang CONFIG REQUIRED)
list(APPEND pumice_dependencies glslang::glslang glslang::glslang-default-resource-limits)

get_target_property(glslang_include_dir glslang::glslang INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(pumice_internal SYSTEM INTERFACE
                           ${VULKAN_INCLUDE_DIR} ${glslang_include_dir})
target_compile_definitions(pumice_internal INTERFACE PM_HAVE_VULKAN)

# Lets dlopen find a loader that lies beside the headers, outside the system's search path.
list(APPEND CMAKE_BUILD_RPATH ${VULKAN_INCLUDE_DIR}/../lib)

# src/vulkan/kernels/NAME.{comp,glsl} becomes `const char pm_glsl_NAME[]`.
set(generated ${PROJECT_BINARY_DIR}/generated/vulkan)
set(declarations "")
file(GLOB kernels CONFIGURE_DEPENDS src/vulkan/kernels/*.comp src/vulkan/kernels/*.glsl)
foreach(kernel ${kernels})
    cmake_path(GET kernel STEM name)
    string(MAKE_C_IDENTIFIER pm_glsl_${name} symbol)
    string(APPEND declarations "extern const char ${symbol}[];\n")
    add_custom_command(OUTPUT ${generated}/${symbol}.c
                       COMMAND ${CMAKE_COMMAND} -DINPUT=${kernel} -DSYMBOL=${symbol}
                               -DOUTPUT=${generated}/${symbol}.c
                               -P ${CMAKE_CURRENT_LIST_DIR}/EmbedText.cmake
                       DEPENDS ${kernel} ${CMAKE_CURRENT_LIST_DIR}/EmbedText.cmake VERBATIM)
    target_sources(pumice_objects PRIVATE ${generated}/${symbol}.c)
endforeach()
file(CONFIGURE OUTPUT ${generated}/kernel_sources.h CONTENT [[
// Generated from src/vulkan/kernels/.
#ifndef PM_VULKAN_KERNEL_SOURCES_H
#define PM_VULKAN_KERNEL_SOURCES_H

${declarations}
#endif
]])
