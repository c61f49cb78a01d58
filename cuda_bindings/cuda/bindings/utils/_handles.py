from cuda.bindings._internal import engine


def get_cuda_native_handle(obj: object) -> int:
    """The C value of a handle such as a `CUstream` or `cudaEvent_t`."""
    if not isinstance(obj, engine.Handle):
        raise TypeError(f"Unknown type: {type(obj)}; expected a handle of cuda.bindings, such as a CUstream")
    return int(obj)
