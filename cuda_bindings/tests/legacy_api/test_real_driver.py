"""What only the real driver can show. tests/peer compares each function's results with NVIDIA's."""

import ctypes
import gc

import pytest

from cuda.bindings import driver, runtime

pytestmark = [pytest.mark.gpu, pytest.mark.hardware]


def ok(result):
    assert result[0] == 0, result
    return result[1] if len(result) == 2 else result[1:]


@pytest.fixture(autouse=True)
def current_context():
    ok(runtime.cudaSetDevice(0))


def test_every_symbol_that_the_driver_should_have_is_found():
    from cuda.bindings._internal.library import library

    version, table, wrong = ok(driver.cuDriverGetVersion()), library("driver"), []
    for name in filter(lambda name: name.startswith("cu") and name[2].isupper(), driver.__all__):
        try:
            table.address(name)
        except RuntimeError as error:
            major, minor = map(int, str(error).split()[-3].split("."))
            # Some, such as cuEventCreateFromEGLSync, are in the headers but not in every platform's driver.
            offered = driver.cuGetProcAddress(name.encode(), version, 0)[1]
            if major * 1000 + minor * 10 <= version and offered:
                wrong.append(str(error))
    assert wrong == []


def test_pointer_attributes_have_their_true_values():
    pointer, attribute = ok(driver.cuMemAllocManaged(12288, 1)), driver.CUpointer_attribute
    wanted = {
        attribute.CU_POINTER_ATTRIBUTE_CONTEXT: ok(driver.cuCtxGetCurrent()),
        attribute.CU_POINTER_ATTRIBUTE_DEVICE_POINTER: pointer,
        attribute.CU_POINTER_ATTRIBUTE_HOST_POINTER: int(pointer),
        attribute.CU_POINTER_ATTRIBUTE_RANGE_SIZE: 12288,
        attribute.CU_POINTER_ATTRIBUTE_IS_MANAGED: True,
    }
    assert {key: ok(driver.cuPointerGetAttribute(key, pointer)) for key in wanted} == wanted
    assert ok(driver.cuPointerGetAttributes(len(wanted), list(wanted), pointer)) == list(wanted.values())
    ok(driver.cuMemFree(pointer))


def test_graph_edges_outlive_their_graph():
    graph = ok(runtime.cudaGraphCreate(0))
    first = ok(runtime.cudaGraphAddEmptyNode(graph, None, 0))
    second = ok(driver.cuGraphAddEmptyNode(graph, [first], 1))
    sources, targets, (edge,), _ = ok(runtime.cudaGraphGetEdges(graph, 1))
    ok(driver.cuGraphDestroy(graph))
    gc.collect()
    assert (sources, targets, bytes(edge)) == ([first], [second], bytes(8))


def test_zero_length_copies_succeed():
    pointer = ok(driver.cuMemAlloc(16))
    assert driver.cuMemcpyHtoD(pointer, b"", 0) == driver.cuMemcpyDtoH(bytearray(), pointer, 0) == (0,)
    ok(driver.cuMemFree(pointer))


def test_a_struct_holds_a_callback_for_a_graph():
    seen, graph = [], ok(driver.cuGraphCreate(0))
    params = driver.CUDA_HOST_NODE_PARAMS(fn=ctypes.CFUNCTYPE(None, ctypes.c_void_p)(seen.append), userData=5)
    gc.collect()
    ok(driver.cuGraphAddHostNode(graph, None, 0, params))
    ok(driver.cuGraphLaunch(ok(driver.cuGraphInstantiate(graph, 0)), 0))
    ok(driver.cuCtxSynchronize())
    assert seen == [5]


def test_python_callbacks_do_not_deadlock_with_other_threads(in_child):
    @in_child()
    def _():
        import ctypes
        from concurrent.futures import ThreadPoolExecutor

        from cuda.bindings import driver, runtime

        seen = []
        callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(seen.append)

        def work(_):
            runtime.cudaSetDevice(0)
            _, stream = driver.cuStreamCreate(0)
            for _ in range(100):
                assert driver.cuLaunchHostFunc(stream, callback, 1) == (0,)
                assert driver.cuCtxGetDevice()[0] == driver.cuCtxGetCurrent()[0] == 0
                assert driver.cuMemFree(driver.cuMemAlloc(256)[1]) == (0,)
            assert driver.cuStreamSynchronize(stream) == (0,)

        with ThreadPoolExecutor() as pool:
            list(pool.map(work, range(3)))
        assert sum(seen) == 300


def test_exit_with_live_objects_is_silent(in_child):
    @in_child()
    def _():
        import builtins
        import threading

        from cuda.bindings import runtime

        thread = threading.Thread(target=runtime.cudaSetDevice, args=(0,))
        thread.start()
        thread.join()
        builtins.alive = runtime.cudaStreamCreate(), runtime.cudaMalloc(64), runtime.cudaGraphCreate(0)
        assert [result[0] for result in builtins.alive] == [0, 0, 0]


def test_import_alone_is_fork_safe(in_child):
    @in_child()
    def _():
        import os

        from cuda.bindings import driver, runtime

        if (pid := os.fork()) == 0:
            os._exit(driver.cuInit(0)[0] or runtime.cudaMalloc(64)[0])
        assert os.waitpid(pid, 0)[1] == 0


@pytest.mark.parametrize("setting", ["0", "1"])
def test_stream_zero_is_per_thread_only_on_request(in_child, setting):
    @in_child(CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=setting)
    def _():
        import os

        from cuda.bindings import driver, runtime

        runtime.cudaSetDevice(0)
        per_thread = os.environ["CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"] == "1"
        status, expected = driver.cuStreamGetId(driver.CU_STREAM_PER_THREAD if per_thread else 1)
        assert status == 0
        assert driver.cuStreamGetId(0)[1] == runtime.cudaStreamGetId(0)[1] == expected
