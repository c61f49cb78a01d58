"""Two green contexts share a GPU. Each kernel reports the multiprocessors that it ran on."""

import numpy as np

from cuda.core import Array, ContextOptions, Device, LaunchConfig, Program, SMResourceOptions, launch

SOURCE = r"""
extern "C" __global__ void where(unsigned* multiprocessor) {
    asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor[blockIdx.x]));
}
"""
BLOCKS = 4096

device = Device()
device.set_current()
where = Program(SOURCE, "c++").compile("cubin").get_kernel("where")

groups, _ = device.resources.sm.split(SMResourceOptions(count=(16, 16)))
streams = [device.create_context(ContextOptions([group])).create_stream() for group in groups]
reports = [Array.empty(BLOCKS, np.uint32, stream=stream) for stream in streams]
for stream, report in zip(streams, reports, strict=True):
    launch(stream, LaunchConfig(grid=BLOCKS, block=1), where, report)

first, second = (set(report.to_numpy().tolist()) for report in reports)
print(
    f"The contexts used {len(first)} and {len(second)} multiprocessors, with {len(first & second)} in common"
)
