# The command. It sees the public headers only.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(pumice_command ${sources})
set_target_properties(pumice_command PROPERTIES
                      OUTPUT_NAME pumice RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(pumice_command PRIVATE .)
# A wheel has the shared library beside the command, so it need not hold the code twice.
target_link_libraries(pumice_command PRIVATE $<IF:$<BOOL:${SKBUILD}>,pumice_shared,pumice_static> m)

pumice_use(pumice_command PRIVATE jansson jansson.h)
pumice_use(pumice_command PRIVATE png png.h)
pumice_use(pumice_command PRIVATE turbojpeg turbojpeg.h)
pumice_use(pumice_command PRIVATE exif libexif/exif-data.h)
