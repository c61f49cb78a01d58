"""The release tasks, on a scratch repository."""

import http.server
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

from ci.release import conda, plans
from ci.release.__main__ import main
from ci.release.components import Version, find, set_version
from ci.release.programs import ReleaseError

pytestmark = pytest.mark.workspace
DEPRECATED = "@deprecated(use='volume')\ndef area(width, height=1): ..."


def task(scratch, *arguments):
    main(list(arguments), scratch.root)


def pretend_released(scratch, name="alpha"):
    """Leaves what a release would, without its builds."""
    component = find(scratch.root, name)
    task(scratch, "api-snapshot", name)
    for fragment in component.fragments():
        fragment.unlink()
    scratch.commit()
    scratch.git("tag", component.tag(component.version))


def test_a_release_and_the_next(scratch, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_PYTHON_REPOSITORY_URL", "https://example.invalid/keel")
    pretend_released(scratch)
    scratch.define("alpha", "def area(width, height=1): ...\ndef volume(): ...")
    scratch.write("cuda_alpha/changes/+volume.fixed.md", "Volumes.")
    scratch.commit()
    task(scratch, "release", "cuda-alpha")

    assert scratch.git("describe") == "cuda-alpha-v1.3.0" and not scratch.git("status", "--short")
    assert "1.3.0+keel" in scratch.read("cuda_alpha/cuda/alpha/_version.py")
    assert "cuda-alpha==1.3.0+keel" in scratch.read("cuda_omega/pyproject.toml")
    assert "## 1.3.0" in (log := scratch.read("cuda_alpha/CHANGELOG.md")) and "- Volumes." in log
    assert " volume function ()" in scratch.read("ci/api/alpha.txt")
    with tarfile.open(scratch.root / "dist/cuda_alpha-1.3.0+keel.tar.gz") as sdist:
        assert all(member.isfile() for member in sdist)
        assert sdist.extractfile("cuda_alpha-1.3.0+keel/_build_shared.py").read().decode() == scratch.read(
            "_build_shared.py"
        )
    with zipfile.ZipFile(scratch.root / "dist/cuda_alpha-1.3.0+keel-py3-none-any.whl") as wheel:
        metadata = wheel.read("cuda_alpha-1.3.0+keel.dist-info/METADATA").decode()
    assert "(https://example.invalid/keel/blob/cuda-alpha-v1.3.0/docs/guide.md)" in metadata
    with pytest.raises(ReleaseError, match="nothing to release"):
        task(scratch, "release", "alpha")

    # The next is tested on the released alpha, not on what has been committed since.
    scratch.define("alpha", "raise ImportError")
    scratch.commit()
    task(scratch, "release", "omega")
    assert scratch.git("describe") == "cuda-omega-v2.0.0"
    assert "Requires cuda-alpha 1.3.0." in scratch.read("cuda_omega/CHANGELOG.md")
    assert "Building cuda-alpha" not in capsys.readouterr().out.partition("Committed")[2]

    # A wheel of later code has the released one's name, but not the checksum in its tag.
    task(scratch, "dist", "alpha")
    scratch.write("cuda_omega/changes/+it.fixed.md", "The change.")
    scratch.commit()
    task(scratch, "release", "omega")
    assert capsys.readouterr().out.count("Building cuda-alpha") == 2


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("cuda_alpha/tests/test_it.py", "def test_it(): assert 1 == 2", "assert 1 == 2"),
        ("cuda_alpha/build_hooks.py", "raise SystemExit('cannot build')", "cannot build"),
    ],
)
def test_a_failure_leaves_the_tree_as_it_was(scratch, path, text, message):
    scratch.write(path, text)
    scratch.commit()
    before = scratch.state()
    with pytest.raises(ReleaseError, match=message):
        task(scratch, "release", "alpha", "--version=1.4.0")
    assert scratch.state() == before


def test_a_release_is_tested_with_the_rust_that_was_fetched(scratch, monkeypatch):
    monkeypatch.delenv("RUSTC", raising=False)
    scratch.write(rustc := scratch.root / ".pixi/envs/rust/bin/rustc", "")
    test = f"import os\ndef test_it(): assert os.environ['RUSTC'] == {str(rustc)!r}"
    scratch.write("cuda_alpha/tests/test_it.py", test)
    scratch.commit()
    task(scratch, "release", "alpha")


def test_uncommitted_work_stops_a_release(scratch):
    scratch.write("notes.txt", "")
    with pytest.raises(ReleaseError, match=r"Commit or stash these first:\n.*notes.txt"):
        task(scratch, "release", "alpha")


@pytest.mark.parametrize(
    ("released", "source", "entry", "version"),
    [
        (None, "def area(width, height=1): pass", "fixed", "1.2.1"),
        (None, "def area(width, height=1, depth=1): ...", "fixed", "1.3.0"),
        (None, "def area(width, height=1): ...", "added", "1.3.0"),
        (None, DEPRECATED, "changed", "1.3.0"),
        (None, "def area(width, height): ...", "breaking", "2.0.0"),
        (DEPRECATED, "", "breaking", "2.0.0"),
    ],
)
def test_a_dry_run_shows_the_lowest_version_and_changes_nothing(
    scratch, capsys, released, source, entry, version
):
    if released:
        scratch.define("alpha", released)
    pretend_released(scratch)
    scratch.define("alpha", source)
    scratch.write(f"cuda_alpha/changes/+it.{entry}.md", "The change.")
    before = scratch.state()
    task(scratch, "release", "alpha", "--dry-run")
    shown = capsys.readouterr().out
    assert f"Tag: cuda-alpha-v{version}\nPins to move: cuda-omega" in shown and "- The change." in shown
    assert scratch.state() == before


@pytest.mark.parametrize(
    ("source", "entry", "options", "message"),
    [
        ("", "breaking", [], r"area is removed\nA name may go only after"),
        ("def area(w): ...", "fixed", ["--version=2.0.0"], r"cuda_alpha/changes/\+NAME.breaking.md"),
        ("def area(w): ...", "breaking", ["--version=1.9.0"], "must be at least 2.0.0"),
        ("def area(width, height=1): ...\nPI = 3", "fixed", ["--version=1.2.1"], "must be at least 1.3.0"),
        ("def area(width, height=1): ...", "fixed", ["--version=two"], "not a version"),
    ],
)
def test_semantic_versioning_is_enforced(scratch, source, entry, options, message):
    pretend_released(scratch)
    scratch.define("alpha", source)
    scratch.write(f"cuda_alpha/changes/+it.{entry}.md", "The change.")
    with pytest.raises(ReleaseError, match=message):
        task(scratch, "release", "alpha", "--dry-run", *options)


def test_the_check_allows_additions_and_a_new_snapshot_cannot_hide_a_removal(scratch, capsys):
    pretend_released(scratch)
    scratch.define("alpha", "def area(width, height=1): ...\nPI = 3")
    task(scratch, "check", "alpha")
    assert "cuda-alpha: 1 additions" in capsys.readouterr().out
    scratch.define("alpha", "PI = 3")
    scratch.write("ci/api/alpha.txt", "cuda.alpha module\n PI attribute\n")
    for name in ("check", "api-snapshot"):
        with pytest.raises(
            ReleaseError, match=r"breaks the API of its last release:\n  cuda.alpha.area is removed"
        ):
            task(scratch, name, "alpha")


@pytest.mark.parametrize(
    ("path", "change", "message"),
    [
        ("cuda_alpha/_build_shared.py", lambda text: text, None),
        ("cuda_alpha/_build_shared.py", lambda text: text + "#", "_build_shared.py must be a symlink"),
        ("cuda_alpha/cuda/alpha/_version.py", lambda text: text.replace("2", "3"), "must both give 1.2.0"),
        (
            "cuda_omega/pyproject.toml",
            lambda text: text.replace("1.2.0", "1.1.0"),
            "requires cuda-alpha 1.1.0",
        ),
    ],
)
def test_the_check_finds_copies_that_have_drifted(scratch, path, change, message):
    task(scratch, "api-snapshot", "alpha")
    text = change(scratch.read(path))
    (scratch.root / path).unlink()
    scratch.write(path, text)
    if message is None:
        return task(scratch, "check", "alpha")
    with pytest.raises(ReleaseError, match=message):
        task(scratch, "check", "alpha")


def test_each_toolkit_is_a_release_line_of_its_own(scratch):
    task(scratch, "release-toolkit", "13.3")
    assert scratch.git("tag").split() == ["cuda-alpha-v1.2.0", "cuda-bindings-v13.3.99", "cuda-omega-v2.0.0"]
    task(scratch, "release-toolkit", "13.4")  # Its API lacks of_cuda_13_3.
    assert scratch.git("tag", "--points-at=HEAD").split() == ["cuda-bindings-v13.4.99", "cuda-omega-v2.0.1"]
    assert scratch.read("releases/cuda-13.4.txt").splitlines()[1:] == [
        "cuda-alpha==1.2.0+keel",
        "cuda-bindings==13.4.99+keel",
        "cuda-omega==2.0.1+keel",
    ]

    bindings, api = find(scratch.root, "bindings"), scratch.read("ci/api/bindings.txt")
    scratch.write("cuda_bindings/changes/+it.breaking.md", "The change.")
    assert plans.plan(bindings, f"{api} more function ()").version == (13, 4, 100)
    with pytest.raises(ReleaseError, match="nothing may break"):
        plans.plan(bindings, api.replace("()", "(size)"))
    with pytest.raises(ReleaseError, match="use release-toolkit"):
        plans.plan(bindings, api, Version(13, 5, 99))


def test_a_change_to_linked_files_needs_a_changelog_entry(scratch):
    scratch.write("rust/crate/lib.rs", "")
    (scratch.root / "cuda_alpha/cuda/alpha/crate").symlink_to("../../../rust/crate")
    pretend_released(scratch)
    scratch.write("rust/crate/lib.rs", "fn changed() {}")
    scratch.commit()
    with pytest.raises(ReleaseError, match="cuda_alpha has unreleased changes"):
        task(scratch, "release-toolkit", "13.5")


def test_a_mirror_counts_patches_within_nvidias_level(scratch, monkeypatch):
    monkeypatch.setattr("ci.release.components.MIRRORS", ("alpha",))
    alpha = find(scratch.root, "alpha")
    with pytest.raises(ReleaseError, match="must count its patches from 99"):
        task(scratch, "check", "alpha")
    set_version(alpha, Version(1, 2, 99))
    pretend_released(scratch)
    scratch.write("cuda_alpha/changes/+it.added.md", "The change.")
    api = scratch.read("ci/api/alpha.txt") + " more function ()"
    assert plans.plan(alpha, api).version == (1, 2, 100)
    assert plans.plan(alpha, api, Version(1, 3, 99)).version == (1, 3, 99)
    with pytest.raises(ReleaseError, match=r"that level starts at 1\.3\.99"):
        plans.plan(alpha, api, Version(1, 3, 0))


@pytest.mark.parametrize(("toolkit", "message"), [("13", "form X.Y"), ("14.0", "Port them to CUDA 14")])
def test_a_toolkit_that_cannot_be_released(scratch, toolkit, message):
    with pytest.raises(ReleaseError, match=message):
        task(scratch, "release-toolkit", toolkit)


@pytest.mark.parametrize(("name", "need"), [("jit", "ml_dtypes"), ("cccl", "cuda-cccl_linux-64")])
def test_a_conda_package_requires_conda_forges_names(name, need):
    recipe = conda.recipe(find(Path(__file__).parents[2], name), Path("a.whl"), "3.12")
    assert need in [one.split()[0] for one in recipe["requirements"]["run"]]


def test_an_upload_sends_a_released_version_to_the_named_index(scratch, monkeypatch):
    received = []

    class Index(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    monkeypatch.setenv("TWINE_USERNAME", "user")
    monkeypatch.setenv("TWINE_PASSWORD", "made up")
    task(scratch, "dist", "alpha")
    with http.server.HTTPServer(("127.0.0.1", 0), Index) as server:
        upload = ("upload", "alpha", f"--index=http://127.0.0.1:{server.server_port}/")
        with pytest.raises(ReleaseError, match="is not released"):
            task(scratch, *upload)
        pretend_released(scratch)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            task(scratch, *upload)
        finally:
            server.shutdown()
    assert len(received) == 2 and all(b'filename="cuda_alpha-1.2.0+keel' in body for body in received)
    with pytest.raises(SystemExit):
        task(scratch, "upload", "alpha")
