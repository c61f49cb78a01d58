"""Every file that NVIDIA's pathfinder knows, in every folder of a wheel where it looks, is found by ours."""

import json
import os
import subprocess
import sys

import pytest

from cuda.pathfinder._catalog import CATALOG, HEADERS, LIBRARY
from cuda.pathfinder._host import Host
from cuda.pathfinder._search import Search

pytestmark = pytest.mark.workspace

LIST_FILES = """
import json
from cuda.pathfinder._dynamic_libs.lib_descriptor import LIB_DESCRIPTORS
from cuda.pathfinder._headers.header_descriptor import HEADER_DESCRIPTORS
libraries = {
    name: {
        "linux": [d.linux.site_packages, d.linux.sonames],
        "win-amd64": [d.windows.site_packages.x64, d.windows.dlls],
        "win-arm64": [d.windows.site_packages.arm64, d.windows.dlls],
    }
    for name, d in LIB_DESCRIPTORS.items()
}
headers = {n: {"linux": [d.site_packages_dirs, [d.header_basename]]} for n, d in HEADER_DESCRIPTORS.items()}
print(json.dumps([libraries, headers, {name: d.dependencies for name, d in LIB_DESCRIPTORS.items()}]))
"""


@pytest.fixture(scope="module")
def theirs(request):
    peer = request.config.rootpath / "build" / "peer-bindings"
    if not peer.is_dir():
        pytest.skip("needs NVIDIA's packages: ./pixiw run fetch-peer")
    command = [sys.executable, "-S", "-c", LIST_FILES]
    return json.loads(subprocess.check_output(command, env={"PYTHONPATH": str(peer)}))


def test_every_wheel_layout_is_found(theirs, machine):
    missed = []
    for kind, table in zip((LIBRARY, HEADERS), theirs[:2], strict=True):
        assert table.keys() == CATALOG[kind].keys()
        for name, platforms in table.items():
            for platform, (folders, files) in platforms.items():
                paths = {machine.write(f"site/{folder}/{file}") for folder in folders for file in files}
                host = Host(platform, {}, [str(machine.root / "site")], str(machine.root))
                paths -= {match.path for match in Search(CATALOG[kind][name], host).in_environment()}
                missed += (f"{platform}: {os.path.relpath(path, machine.root)}" for path in paths)
    assert not missed, "\n".join(missed)


def test_dependencies_are_the_same(theirs):
    assert {name: set(entry.needs) for name, entry in CATALOG[LIBRARY].items()} == {
        name: set(needs) for name, needs in theirs[2].items()
    }
