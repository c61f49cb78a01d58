"""Captures a kernel and a copy as a graph, replays it, and changes an argument without rebuilding it."""

import ctypes

from cuda.bindings.v2 import driver, nvrtc

SOURCE = 'extern "C" __global__ void advance(int *counter, int step) { *counter += step; }'


def compile_cubin(device):
    major = driver.device_get_attribute(driver.DeviceAttribute.COMPUTE_CAPABILITY_MAJOR, device)
    minor = driver.device_get_attribute(driver.DeviceAttribute.COMPUTE_CAPABILITY_MINOR, device)
    program = nvrtc.create_program(SOURCE, "advance.cu", [], [])
    try:
        nvrtc.compile_program(program, [f"-arch=sm_{major}{minor}"])
        return nvrtc.get_cubin(program)
    finally:
        nvrtc.destroy_program(program)


def main():
    driver.init(0)
    device = driver.device_get(0)
    driver.ctx_set_current(driver.device_primary_ctx_retain(device))
    module = driver.module_load_data(compile_cubin(device))
    advance = driver.module_get_function(module, "advance")
    stream = driver.stream_create(driver.StreamFlags.NON_BLOCKING)
    counter, pinned = driver.mem_alloc(4), driver.mem_alloc_host(4)
    driver.memset_d32_async(counter, 0, 1, stream)

    driver.stream_begin_capture(stream, driver.StreamCaptureMode.THREAD_LOCAL)
    driver.launch_kernel(advance, 1, 1, 1, 1, 1, 1, 0, stream, ((counter, 1), (None, ctypes.c_int)))
    driver.memcpy_dtoh_async(pinned, counter, 4, stream)
    graph = driver.stream_end_capture(stream)
    print("Nodes:", *(driver.graph_node_get_type(node).name for node in driver.graph_get_nodes(graph)))
    executable = driver.graph_instantiate(graph, 0)

    def replay(times):
        for _ in range(times):
            driver.graph_launch(executable, stream)
        driver.stream_synchronize(stream)
        return ctypes.c_int.from_address(pinned).value

    print("After 10 steps of 1:", replay(10))
    (kernel_node,) = driver.graph_get_root_nodes(graph)
    params = driver.graph_kernel_node_get_params(kernel_node)
    params.kernel_params = (counter, 100), (None, ctypes.c_int)
    driver.graph_exec_kernel_node_set_params(executable, kernel_node, params)
    print("After 3 more of 100:", replay(3))

    driver.graph_exec_destroy(executable)
    driver.graph_destroy(graph)
    driver.mem_free_host(pinned)
    driver.mem_free(counter)
    driver.stream_destroy(stream)
    driver.module_unload(module)
    driver.device_primary_ctx_release(device)


if __name__ == "__main__":
    main()
