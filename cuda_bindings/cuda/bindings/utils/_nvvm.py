from collections.abc import Sequence

_EMPTY_KERNEL = """\
target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-\
f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
define void @probe() {{
  ret void
}}
!nvvm.annotations = !{{!0}}
!0 = !{{void ()* @probe, !"kernel", i32 1}}
!nvvmir.version = !{{!1}}
!1 = !{{i32 {}, i32 {}, i32 {}, i32 {}}}
"""


def check_nvvm_compiler_options(options: Sequence[str]) -> bool:
    """Whether NVVM is installed and can compile an empty kernel with these options."""
    from cuda.bindings import nvvm
    from cuda.pathfinder import DynamicLibNotFoundError

    try:
        source = _EMPTY_KERNEL.format(*nvvm.ir_version()).encode()
    except DynamicLibNotFoundError:
        return False
    program = nvvm.create_program()
    try:
        nvvm.add_module_to_program(program, source, len(source), "probe.ll")
        nvvm.compile_program(program, len(options), options)
    except nvvm.nvvmError as error:
        if error.status not in (nvvm.Result.ERROR_INVALID_OPTION, nvvm.Result.ERROR_COMPILATION):
            raise
        return False
    finally:
        nvvm.destroy_program(program)
    return True
