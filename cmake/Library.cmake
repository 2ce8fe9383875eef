# libpumice. Every source is compiled once, in the object library `pumice_objects`, and linked
# into both `pumice_static` and `pumice_shared`.

find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.c)
list(FILTER sources EXCLUDE REGEX "^src/cpu/isa/")
if(WIN32)
    list(REMOVE_ITEM sources src/base/platform.c)
else()
    list(REMOVE_ITEM sources src/base/platform_windows.c)
endif()
if(NOT PUMICE_VULKAN)
    list(FILTER sources EXCLUDE REGEX "^src/vulkan/")
endif()

# What code that includes the internal headers needs: the library itself, and its tests.
add_library(pumice_internal INTERFACE)
target_include_directories(pumice_internal INTERFACE ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR}/src ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(pumice_internal INTERFACE PM_VERSION="${PROJECT_VERSION}")

add_library(pumice_objects OBJECT ${sources})
target_link_libraries(pumice_objects PRIVATE pumice_internal)
set_target_properties(pumice_objects PROPERTIES
                      POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)

# release_option(OPTION PATTERN [EXCEPT_PATTERN]): for the sources whose path in src/ starts so.
function(release_option option pattern)
    list(FILTER sources INCLUDE REGEX "^src/(${pattern})")
    if(ARGN)
        list(FILTER sources EXCLUDE REGEX "^src/(${ARGN})")
    endif()
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:${option}>)
endfunction()

if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" AND NOT PUMICE_SANITIZE)
    # Code that reads models and makes plans has no loops that repay the room that -O3 takes.
    release_option(-O2 "formats|ir|ops|passes|runtime|vulkan"
                   "ir/(evaluate|operation|procedures|rows)")
    # Unwind tables take 7% of the library. They stay in the code that drives glslang and drivers.
    if(NOT PUMICE_WERROR AND NOT WIN32)
        release_option(-fno-asynchronous-unwind-tables "cpu|formats|ir|ops|passes")
    endif()
endif()

set(pumice_dependencies Threads::Threads ${CMAKE_DL_LIBS} m)
if(PUMICE_VULKAN)
    include(cmake/Vulkan.cmake)
endif()

# src/cpu/CMakeLists.txt compiles src/cpu/isa/ once per instruction set. It is included, not a
# subdirectory, and adds its sources with target_sources(pumice_objects PRIVATE ...).
include(src/cpu/CMakeLists.txt)

add_library(pumice_static STATIC $<TARGET_OBJECTS:pumice_objects>)
add_library(pumice_shared SHARED $<TARGET_OBJECTS:pumice_objects>)
foreach(library pumice_static pumice_shared)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME pumice)
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${library} PRIVATE ${pumice_dependencies})
endforeach()
set_target_properties(pumice_static PROPERTIES EXPORT_NAME static)
set_target_properties(pumice_shared PROPERTIES EXPORT_NAME pumice
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
add_library(pumice::static ALIAS pumice_static)
add_library(pumice::pumice ALIAS pumice_shared)

if(WIN32)
    target_compile_definitions(pumice_objects PRIVATE PUMICE_BUILDING_SHARED)
elseif(NOT APPLE)
    # Hidden visibility does not cover a dependency that is linked statically.
    set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
    target_link_options(pumice_shared PRIVATE LINKER:--version-script=${exports})
    set_target_properties(pumice_shared PROPERTIES LINK_DEPENDS ${exports})
endif()
