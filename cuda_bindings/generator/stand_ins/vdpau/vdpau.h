/* The few VDPAU types that CUDA's interop headers name, so that a build needs no graphics SDK. */
#pragma once
typedef unsigned int VdpDevice;
typedef unsigned int VdpVideoSurface;
typedef unsigned int VdpOutputSurface;
/* Really a function type. CUDA takes only pointers to it, so any type will do. */
typedef unsigned long long VdpGetProcAddress;
