"""A graph that loops on the GPU: it counts the Collatz steps from 27 to 1 in one launch."""

import numpy as np

from cuda.core import Array, Device, LaunchConfig, Program, launch

SOURCE = """
extern "C" __device__ void cudaGraphSetConditional(unsigned long long condition, unsigned value);

extern "C" __global__ void step(unsigned long long again, long long* value, long long* steps) {
    *value = *value % 2 ? 3 * *value + 1 : *value / 2;
    *steps += 1;
    cudaGraphSetConditional(again, *value != 1);
}
"""

device = Device()
device.set_current()
stream = device.create_stream()
step = Program(SOURCE, "c++").compile("cubin").get_kernel("step")
value, steps = Array.from_numpy(np.array([27, 0], np.int64), stream=stream)

builder = device.create_graph_builder().begin_building()
again = builder.create_condition(default_value=1)
body = builder.while_loop(again).begin_building()
launch(body, LaunchConfig(grid=1, block=1), step, again, value, steps)
body.end_building()
graph = builder.end_building().complete()

graph.launch(stream)
print(f"27 reaches {int(value)} in {int(steps)} steps")
