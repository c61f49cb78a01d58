"""Private names of NVIDIA's cuda.core that other packages import."""
