/* The few OpenGL types that CUDA's interop headers name, so that a build needs no graphics SDK. */
#pragma once
typedef unsigned int GLenum;
typedef unsigned int GLuint;
