/* Looks up a function in a library that cuda.pathfinder has loaded. Only the Linux variant is tested. */
#pragma once

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
static void *find_symbol(void *library, const char *name) {
    return (void *)GetProcAddress((HMODULE)library, name);
}
#else
#include <dlfcn.h>
static void *find_symbol(void *library, const char *name) { return dlsym(library, name); }
#endif
