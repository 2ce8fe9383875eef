# The Vulkan back end's dependencies and embedded GLSL. The loader is opened at run time, never
# linked.

find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)
find_package(glslang CONFIG REQUIRED)
list(APPEND pumice_dependencies glslang::glslang glslang::glslang-default-resource-limits)
get_target_property(glslang_library glslang::glslang LOCATION)
cmake_path(GET glslang_library PARENT_PATH glslang_folder)
set_property(GLOBAL APPEND PROPERTY pumice_libraries ${glslang_library})
get_target_property(glslang_type glslang::glslang TYPE)
if(glslang_VERSION VERSION_LESS 15) # The SPIR-V generator was a library of its own.
    list(PREPEND pumice_dependencies glslang::SPIRV)
endif()
if(glslang_type STREQUAL STATIC_LIBRARY) # glslang is C++, so the C++ compiler must link it.
    enable_language(CXX)
endif()

get_target_property(glslang_include_dir glslang::glslang INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(pumice_internal SYSTEM INTERFACE
                           ${VULKAN_INCLUDE_DIR} ${glslang_include_dir})
target_compile_definitions(pumice_internal INTERFACE PM_HAVE_VULKAN)

# Lets dlopen find a loader that lies beside the headers, outside the system's search path.
cmake_path(GET VULKAN_INCLUDE_DIR PARENT_PATH vulkan_prefix)
if(EXISTS ${vulkan_prefix}/lib/libvulkan.so.1 AND NOT vulkan_prefix STREQUAL /usr)
    list(APPEND CMAKE_BUILD_RPATH ${vulkan_prefix}/lib)
    file(REAL_PATH ${vulkan_prefix}/lib/libvulkan.so.1 private_vulkan_loader)
endif()

file(STRINGS ${VULKAN_INCLUDE_DIR}/vulkan/vulkan_core.h extension
     REGEX "^#define VK_KHR_cooperative_matrix 1")
set(tiers portable)
if(extension AND glslang_VERSION VERSION_GREATER_EQUAL 13)
    string(APPEND tiers ", VK_KHR_cooperative_matrix")
else()
    string(APPEND tiers " only; tensor cores need the newer headers and glslang of conda-forge")
endif()
message(STATUS "Vulkan matrix tiers with glslang ${glslang_VERSION}: ${tiers}")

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
