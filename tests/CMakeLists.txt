# Each FOLDER/NAME_test.c is a cmocka program, built as tests/FOLDER_NAME_test. It sees the internal
# headers and "support/...", and runs in the repository's root.

add_library(pumice_testing INTERFACE)
target_include_directories(pumice_testing INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(pumice_testing INTERFACE pumice_internal pumice_static m)
pumice_use(pumice_testing INTERFACE cmocka cmocka.h)
# The tests keep to what cmocka 1.1 has, some of which cmocka 2 deprecates.
target_compile_options(pumice_testing INTERFACE -Wno-deprecated-declarations)

file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.c)
file(GLOB support CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} support/*.c)
if(NOT PUMICE_VULKAN)
    list(FILTER tests EXCLUDE REGEX "^vulkan/")
    list(FILTER support EXCLUDE REGEX "^support/vulkan")
endif()

set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/vulkan/device/device.c DIRECTORY ${PROJECT_SOURCE_DIR}
             APPEND PROPERTY COMPILE_DEFINITIONS PM_WITH_TESTS)

add_library(pumice_test_support STATIC ${support})
target_link_libraries(pumice_test_support PUBLIC pumice_testing)

foreach(source ${tests})
    string(REGEX REPLACE "\\.c$" "" name ${source})
    string(REPLACE "/" "_" name ${name})
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE pumice_test_support)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

if(PUMICE_VULKAN)
    add_subdirectory(fuzz)
endif()
