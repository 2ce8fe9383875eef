# pumice_use(TARGET SCOPE LIBRARY HEADER): gives a target a plain C library. Searching for the two
# files works with every package manager, whether or not it ships CMake or pkg-config files.
function(pumice_use target scope library header)
    string(TOUPPER ${library} name)
    find_path(${name}_INCLUDE_DIR ${header})
    find_library(${name}_LIBRARY ${library})
    if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_LIBRARY)
        message(FATAL_ERROR "${target} needs lib${library} and its header ${header}. `make` gets "
                "them; docs/building.md lists the packages, and the options that do without them.")
    endif()
    target_include_directories(${target} SYSTEM ${scope} ${${name}_INCLUDE_DIR})
    target_link_libraries(${target} ${scope} ${${name}_LIBRARY})
    set_property(GLOBAL APPEND PROPERTY pumice_libraries ${${name}_LIBRARY})
endfunction()

# pumice_keep_dependency_paths(TARGET...): once installed, the targets find the dependencies outside
# the system's folders where they were. INSTALL_RPATH_USE_LINK_PATH would leave out those in the
# source tree, as .deps/ is.
function(pumice_keep_dependency_paths)
    get_property(folders GLOBAL PROPERTY pumice_libraries)
    list(TRANSFORM folders REPLACE "/[^/]*$" "")
    list(REMOVE_DUPLICATES folders)
    list(REMOVE_ITEM folders ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES} "")
    set_property(TARGET ${ARGN} APPEND PROPERTY INSTALL_RPATH ${folders})
endfunction()
