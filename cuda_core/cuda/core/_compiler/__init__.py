"""Source to object code, through NVRTC, NVVM and nvJitLink."""
