# `cmake --install`: the libraries, headers and command, a CMake package and a pkg-config file.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(programs pumice_shared)
if(PUMICE_COMMAND)
    list(APPEND programs pumice_command)
    install(TARGETS pumice_command)
endif()
pumice_keep_dependency_paths(${programs})

install(TARGETS pumice_shared pumice_static EXPORT pumice
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/pumice TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/pumice)
install(EXPORT pumice NAMESPACE pumice:: FILE pumice-targets.cmake DESTINATION ${package})
configure_file(cmake/pumice-config.cmake.in pumice-config.cmake @ONLY)
write_basic_package_version_file(pumice-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/pumice-config.cmake
              ${PROJECT_BINARY_DIR}/pumice-config-version.cmake DESTINATION ${package})

# The file finds its prefix from its own place, so an installation can be moved.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pc_libraries -pthread -lm)
list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE dl)
if(PUMICE_VULKAN)
    list(PREPEND pc_libraries -L${glslang_folder} -lglslang-default-resource-limits -lglslang)
    if(glslang_type STREQUAL STATIC_LIBRARY)
        set(pc_packages "spirv glslang")
        list(APPEND pc_libraries -lstdc++)
    endif()
endif()
string(JOIN " " pc_libraries ${pc_libraries} ${dl})
configure_file(cmake/pumice.pc.in pumice.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/pumice.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
