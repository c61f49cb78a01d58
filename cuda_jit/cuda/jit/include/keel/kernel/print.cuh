// print() in a kernel.
#pragma once
#include "keel/base.cuh"

#if KEEL_GPU
#define KEEL_PRINT(...) printf(__VA_ARGS__)
#else
#include <stdio.h>
#define KEEL_PRINT(...) (printf(__VA_ARGS__), fflush(stdout))
#endif
