cmake_minimum_required(VERSION 3.20)
project(pumice VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Neural-network inference on any GPU through Vulkan, or on the CPU")

option(PUMICE_VULKAN "Build the Vulkan back end (needs glslang and the Vulkan headers)" ON)
option(PUMICE_COMMAND "Build the pumice command and the examples (need stb and cJSON)" ON)
option(PUMICE_TESTS "Build the C tests (need cmocka)" ON)
option(PUMICE_WERROR "Treat warnings as errors" ON)
option(PUMICE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, RelWithDebInfo or Debug" FORCE)
endif()

include(cmake/CompilerFlags.cmake)
include(cmake/Library.cmake)

if(PUMICE_COMMAND AND EXISTS ${PROJECT_SOURCE_DIR}/cli/CMakeLists.txt)
    add_subdirectory(cli)
endif()
if(PUMICE_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
