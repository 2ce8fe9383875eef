// What each system calls its Vulkan loader, for pm_library_open: the likeliest first, then NULL.
#ifndef PUMICE_BASE_VULKAN_LIBRARY_H
#define PUMICE_BASE_VULKAN_LIBRARY_H

#include <stddef.h>

static const char *const pm_vulkan_libraries[] = {
#if defined(_WIN32)
    "vulkan-1.dll",
#elif defined(__APPLE__)
    // The loader, as an application bundles it and where the Vulkan SDK and Homebrew put it, which
    // dlopen does not search. Then MoltenVK, which works without a loader.
    "libvulkan.1.dylib",
    "@rpath/libvulkan.1.dylib",
    "@rpath/vulkan.framework/vulkan",
    "/usr/local/lib/libvulkan.1.dylib",
    "/opt/homebrew/lib/libvulkan.1.dylib",
    "libMoltenVK.dylib",
    "@rpath/libMoltenVK.dylib",
    "@rpath/MoltenVK.framework/MoltenVK",
    "/usr/local/lib/libMoltenVK.dylib",
    "/opt/homebrew/lib/libMoltenVK.dylib",
#elif defined(__ANDROID__)
    "libvulkan.so",
#else
    "libvulkan.so.1",
    "libvulkan.so",
#endif
    NULL,
};

#endif
