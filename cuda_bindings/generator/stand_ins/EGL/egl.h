/* The few EGL types that CUDA's interop headers name, so that a build needs no graphics SDK. */
#pragma once
typedef int EGLint;
typedef void *EGLImageKHR;
typedef void *EGLStreamKHR;
typedef void *EGLSyncKHR;
