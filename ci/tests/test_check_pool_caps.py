import subprocess
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[1] / "tools" / "check_pool_caps.py"


def check(*files):
    return subprocess.run([sys.executable, TOOL, *files], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("lines", "line"),
    [
        (["", "core.DeviceMemoryResourceOptions(max_size=1 << 40)"], 2),
        (["PinnedMemoryResource(options={'ipc_enabled': True})"], 1),
        (["def good(): POOL_CAP", "def bad(): driver.cuMemPoolCreate(props)"], 2),
        (["call(runtime.cudaMemPoolCreate, props)"], 1),
        (["run('''", "    import x", "    PinnedMemoryResourceOptions()", "''')"], 3),
        (["DeviceMemoryResource(0, capped(DeviceMemoryResourceOptions)), DeviceMemoryResource(0)"], None),
        (["def test():", "    props.maxSize = POOL_CAP", "    cuMemPoolCreate(props)"], None),
        (["'''Not", "a program.'''"], None),
    ],
)
def test_an_uncapped_pool_is_reported_at_its_line(tmp_path, lines, line):
    (file := tmp_path / "test_x.py").write_text("\n".join(lines))
    done = check(file)
    reported = [report.partition(": ")[0] for report in done.stdout.splitlines()]
    assert (done.returncode, reported) == ((1, [f"{file}:{line}"]) if line else (0, []))


def test_the_repository_caps_its_pools():
    done = check()
    assert (done.returncode, done.stdout) == (0, "")
