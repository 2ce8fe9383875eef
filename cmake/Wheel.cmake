# What a wheel holds beside the Python modules: the library and the command. Their dependencies are
# added afterwards, by scripts/wheel_backend.py.

set(programs pumice_shared pumice_command)
# A wheel cannot hold the links that a versioned library comes with.
set_property(TARGET pumice_shared PROPERTY VERSION)
set_property(TARGET pumice_shared PROPERTY SOVERSION)
set_property(TARGET ${programs} PROPERTY INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
pumice_keep_dependency_paths(${programs})
install(TARGETS ${programs} LIBRARY DESTINATION pumice RUNTIME DESTINATION pumice)

# For a machine that has a driver but no loader. The library tries this name after libvulkan.so.1,
# so the system's loader comes first.
if(private_vulkan_loader)
    install(PROGRAMS ${private_vulkan_loader} DESTINATION pumice RENAME libvulkan.so)
endif()

# The backend finds the licences of these, and of what they load.
if(PUMICE_LIBRARY_LIST)
    get_property(libraries GLOBAL PROPERTY pumice_libraries)
    if(glslang_type STREQUAL STATIC_LIBRARY)
        file(GLOB optimiser ${glslang_folder}/libSPIRV-Tools.a)
    endif()
    string(JOIN "\n" lines ${libraries} ${optimiser} ${private_vulkan_loader})
    file(WRITE ${PUMICE_LIBRARY_LIST} "${lines}")
endif()
