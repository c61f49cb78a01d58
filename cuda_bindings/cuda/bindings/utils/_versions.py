"""How the versions of PTX, the bindings and the driver relate."""

from cuda.bindings._internal.library import flag

_QUIET_VARIABLE = "CUDA_PYTHON_DISABLE_MAJOR_VERSION_WARNING"
_checked = False

# For each major version of PTX, the CUDA release that introduced each of its minor versions.
_FIRST_CUDA = {
    1: (1000, 1010, 2000, 2010, 2020),
    2: (3000, 3010, 3020, 4000),
    3: (4010, 5000, 5050),
    4: (6000, 6050, 7000, 7050),
    5: (8000,),
    6: (9000, 9010, 9020, 10000, 10010, 10020),
    7: (11000, 11010, 11020, 11030, 11040, 11050, 11060, 11070, 11080),
    8: (12000, 12010, 12020, 12030, 12040, 12050, 12070, 12080, 12090),
    9: (13000, 13010, 13020, 13030, 13040, 13050),
}


def get_minimal_required_cuda_ver_from_ptx_ver(ptx_version: str) -> int:
    """The oldest CUDA that can load a version of PTX: "8.8" gives 12090, which stands for 12.9."""
    for major, releases in _FIRST_CUDA.items():
        for minor, release in enumerate(releases):
            if ptx_version == f"{major}.{minor}":
                return release
    raise ValueError(f"Unknown or unsupported PTX ISA version: {ptx_version}")


def get_ptx_ver(ptx: str) -> str:
    """The version that PTX source declares, such as "8.8"."""
    import re

    code = re.sub(r"//[^\n]*|/\*.*?\*/", "", ptx, flags=re.DOTALL)
    if not (match := re.search(r"\.version\s+(\d+\.\d+)", code)):
        raise ValueError("No .version directive found in PTX source")
    return match[1]


def warn_if_cuda_major_version_mismatch() -> None:
    """Warns, once, if the driver is for an older major version of CUDA than these bindings."""
    global _checked
    if _checked or flag(_QUIET_VARIABLE):
        return

    from cuda.bindings import driver

    status, version = driver.cuDriverGetVersion()
    if status:
        raise RuntimeError(f"cannot get the driver's version: {status.name}")
    _checked = True
    ours, theirs = driver.CUDA_VERSION // 1000, version // 1000
    if theirs < ours:
        import warnings

        warnings.warn(
            f"cuda-bindings was built for CUDA major version {ours}, but the driver supports only up to CUDA "
            f"{theirs}. Update the driver, or set {_QUIET_VARIABLE}=1 to silence this.",
            stacklevel=2,
        )
