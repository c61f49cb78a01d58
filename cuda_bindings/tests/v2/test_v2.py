import inspect
import pickle
import re

import numpy as np
import pytest

import cuda.bindings.driver
import cuda.bindings.nvrtc
import cuda.bindings.runtime
from cuda.bindings.v2 import driver, nvrtc, runtime


def functions(module):
    return [name for name in module.__all__ if inspect.isbuiltin(getattr(module, name))]


@pytest.mark.parametrize("library", ["driver", "runtime", "nvrtc"])
def test_every_function_is_there_in_snake_case(library):
    new, old = globals()[library], getattr(cuda.bindings, library)
    assert len(functions(new)) == len(functions(old))
    for name in functions(new):
        words = (name, *inspect.signature(getattr(new, name)).parameters)
        assert all(re.fullmatch("[a-z][a-z0-9_]*", word) for word in words), words


def test_compiling_returns_values():
    source = '#include "n.h"\ntemplate <class T> __global__ void k(T *x) { *x = N; }'
    program = nvrtc.create_program(source, "k.cu", ["#define N 4242"], ["n.h"])
    nvrtc.add_name_expression(program, "k<int>")
    assert nvrtc.compile_program(program, ["-arch=sm_90"]) is None
    assert nvrtc.get_lowered_name(program, "k<int>") == "_Z1kIiEvPT_"
    assert nvrtc.get_cubin(program).startswith(b"\x7fELF") and b"4242" in nvrtc.get_ptx(program)
    assert nvrtc.get_program_log(program) == ""
    assert cuda.bindings.nvrtc.nvrtcDestroyProgram(program) == (0,)


def test_a_failure_raises_its_own_class():
    program = nvrtc.create_program("nonsense", None, [], [])
    with pytest.raises(nvrtc.CompilationError, match="COMPILATION") as caught:
        nvrtc.compile_program(program, [])
    error = caught.value
    assert isinstance(error, nvrtc.NvrtcError) and error.status is nvrtc.Result(6)
    assert error.__notes__ == ["raised by cuda.bindings.v2.nvrtc.compile_program()"]
    assert type(pickle.loads(pickle.dumps(error))) is nvrtc.CompilationError
    assert "error" in nvrtc.get_program_log(program)
    nvrtc.destroy_program(program)


def test_driver_errors_and_lists(in_child, stand_in):
    @in_child(**stand_in)
    def _():
        import pytest

        from cuda.bindings.v2 import driver

        assert (driver.init(0), driver.driver_get_version()) == (None, 13000)
        with pytest.raises(driver.InvalidValueError, match=r"INVALID_VALUE \(1\): invalid argument"):
            driver.init(1)
        with pytest.raises(driver.DriverError, match=r"UNKNOWN \(12345\)") as caught:
            driver.device_get(12345)  # A status that only a newer driver knows, and has no text for.
        assert caught.value.status == 12345
        assert driver.graph_get_edges(0) == ([], [], [])
        sources, _, edges = driver.graph_get_edges(2)
        assert (sources, [edge.from_port for edge in edges]) == (
            [driver.GraphNode(1), driver.GraphNode(2)],
            [7, 8],
        )


def test_a_list_field_sets_its_count():
    config = driver.LaunchConfig(grid_dim_x=2, attrs=[driver.LaunchAttribute(), driver.LaunchAttribute()])
    assert (config.grid_dim_x, config.num_attrs) == (2, 2)


def test_both_styles_share_their_types():
    assert driver.Stream is cuda.bindings.driver.CUstream
    access = cuda.bindings.driver.CUmemAccessDesc(location=driver.MemLocation(id=3))
    assert access.location.id == 3


@pytest.mark.gpu
@pytest.mark.hardware
def test_a_graph_through_the_runtime():
    runtime.set_device(0)
    memory, graph = runtime.malloc(16), runtime.graph_create(0)
    first = runtime.graph_add_memset_node(
        graph, [], runtime.MemsetParams(dst=memory, value=7, element_size=4, width=4, height=1)
    )
    second = runtime.graph_add_empty_node(graph, [first])
    assert runtime.graph_get_nodes(graph) == [first, second]
    assert runtime.graph_get_edges(graph)[:2] == ([first], [second])
    assert runtime.graph_node_get_dependencies(first) == ([], [])
    runtime.graph_launch(runtime.graph_instantiate(graph, 0), None)
    result = np.zeros(4, np.int32)
    runtime.memcpy(result, memory, 16, runtime.MemcpyKind.DEFAULT)
    assert result.tolist() == [7] * 4
    runtime.free(memory)


@pytest.mark.gpu
@pytest.mark.hardware
def test_real_results_and_errors():
    runtime.set_device(0)
    assert driver.device_get_name(0) == runtime.get_device_properties(0).name != ""
    pool, threshold = driver.device_get_default_mem_pool(0), driver.MemPoolAttribute.RELEASE_THRESHOLD
    before = driver.mem_pool_get_attribute(pool, threshold)
    driver.mem_pool_set_attribute(pool, threshold, 2**40)
    assert driver.mem_pool_get_attribute(pool, threshold) == 2**40
    driver.mem_pool_set_attribute(pool, threshold, before)
    with pytest.raises(driver.OutOfMemoryError, match="out of memory"):
        driver.mem_alloc(2**44)
    with pytest.raises(runtime.InvalidDeviceError):
        runtime.set_device(99)
    assert cuda.bindings.runtime.cudaGetLastError() == (101,)
