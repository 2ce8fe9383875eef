cmake_minimum_required(VERSION 3.21)
project(pumice VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Neural-network inference on any GPU through Vulkan, or on the CPU")

option(PUMICE_VULKAN "Build the Vulkan back end" ON)
option(PUMICE_COMMAND "Build the pumice command" ${PROJECT_IS_TOP_LEVEL})
option(PUMICE_TESTS "Build the C tests" OFF)
option(PUMICE_WERROR "Treat warnings as errors, and keep assertions" OFF)
option(PUMICE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, RelWithDebInfo or Debug" FORCE)
endif()

include(cmake/CompilerFlags.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Library.cmake)

# All but the tests.
add_custom_target(product)
add_dependencies(product pumice_static pumice_shared)

if(PUMICE_COMMAND)
    add_subdirectory(cli)
    add_dependencies(product pumice_command)
endif()
if(PUMICE_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()

if(SKBUILD)
    include(cmake/Wheel.cmake)
else()
    include(cmake/Install.cmake)
endif()
