"""The clients run. See ci/clients.sh.

numba-cuda's suite fails some tests on any stack, so the measure is NVIDIA's: no test may pass there and not
here. Only the tests that did not pass here can break that rule, so only they are run on NVIDIA's stack. They
are also run here again, in the same company, since some depend on what ran before them.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
DEADLINE = time.monotonic() + float(os.environ.get("KEEL_CLIENTS_SECONDS", 270))
SECOND_ROUND_SECONDS = 25
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:benchmark"]
NUMBA_SUITE = ["-p", "numba_plugin", "--pyargs", "numba.cuda.tests", "-o", "consider_namespace_packages=true"]
ORIGINS = """
import cuda.bindings, cuda.core, cuda.pathfinder
for package in (cuda.pathfinder, cuda.bindings, cuda.core):
    print("keel" if "+keel" in package.__version__ else "nvidia", end=" ")
"""
Outcomes = dict[str, tuple[str, str]]  # test -> outcome, and why if it did not pass


def stack(expected: str, *folders: object) -> dict[str, str]:
    """The environment in which `folders` give the expected pathfinder, bindings and core."""
    path = [*folders, os.environ["KEEL_CLIENTS_PYTHONPATH"]]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path)), "OMP_NUM_THREADS": "1"}
    found = subprocess.check_output([sys.executable, "-c", ORIGINS], env=environment, text=True).strip()
    if found != expected:
        sys.exit(f"Pathfinder, bindings and core should be {expected}, but are {found}")
    return environment


def core_alone(site: Path, folder: Path) -> Path:
    (folder / "cuda").mkdir(parents=True)
    (folder / "cuda" / "core").symlink_to(site / "cuda" / "core")
    return folder


@dataclass
class Job:
    process: subprocess.Popen
    log: Path

    @classmethod
    def start(cls, log: Path, arguments: list[str], environment: dict[str, str], folder: Path) -> "Job":
        with log.open("w") as output:
            return cls(
                subprocess.Popen(
                    PYTEST + arguments, env=environment, cwd=folder, stdout=output, stderr=output
                ),
                log,
            )

    def wait(self, spare: float = 0) -> bool:
        """Whether pytest ended by itself, with `spare` seconds left."""
        try:
            self.process.wait(max(DEADLINE - spare - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            self.process.terminate()
            print(f"{self.log.stem}: stopped, out of time")
            return False
        return True

    def passed(self) -> bool:
        passed = self.wait() and self.process.returncode == 0
        lines = self.log.read_text().splitlines()
        print(f"== {self.log.stem}", *lines[-5 if passed else -400 :], sep="\n", flush=True)
        return passed

    def outcomes(self) -> Outcomes:
        """Those of a run of numba-cuda's suite."""
        record = self.log.with_suffix(".jsonl")
        found: Outcomes = {}
        for test, outcome, reason in map(
            json.loads, record.read_text().splitlines() if record.exists() else ()
        ):
            if found.get(test, ("",))[0] != "failed":
                found[test] = outcome, reason
        print(f"== {self.log.stem}: {dict(Counter(outcome for outcome, _ in found.values()))}", flush=True)
        if not found:
            sys.exit(self.log.read_text()[-8000:])
        return found


def start_numba(log: Path, environment: dict[str, str], workers: int, only: Path | None = None) -> Job:
    settings = {"KEEL_NUMBA_RECORD": str(log.with_suffix(".jsonl")), "KEEL_NUMBA_ONLY": str(only or "")}
    settings["PYTHONPATH"] = f"{environment['PYTHONPATH']}{os.pathsep}{HERE}"
    arguments = [*NUMBA_SUITE, "--tb=short", "-n", str(workers), "--dist", "worksteal"]
    return Job.start(log, arguments, environment | settings, log.parent)


def regressions(ours: Outcomes, theirs: Outcomes) -> list[str]:
    """The tests that passed on NVIDIA's stack and not on ours."""
    passed = {test for test, (outcome, _) in ours.items() if outcome == "passed"}
    return sorted(test for test, (outcome, _) in theirs.items() if outcome == "passed" and test not in passed)


def compare_numba(first: Job, scratch: Path, keel: dict[str, str], nvidia: dict[str, str]) -> bool:
    complete = first.wait(SECOND_ROUND_SECONDS)
    outcomes = first.outcomes()
    doubtful = sorted(test for test, (outcome, _) in outcomes.items() if outcome in ("failed", "skipped"))
    only = scratch / "doubtful.txt"
    only.write_text("\n".join(doubtful))
    again = start_numba(scratch / "numba-cuda, the rest again.log", keel, 6, only)
    peer = start_numba(scratch / "numba-cuda, the rest on NVIDIA's stack.log", nvidia, 6, only)
    complete &= again.wait() & peer.wait()
    ours, theirs = again.outcomes(), peer.outcomes()

    worse = regressions(ours, theirs)
    for test in doubtful:
        here, there = (results.get(test, ("unrun", ""))[0] for results in (ours, theirs))
        complete &= there != "unrun"
        if (here, there) != ("skipped", "skipped"):
            reason = ours.get(test, outcomes[test])[1] or outcomes[test][1]
            reason = reason[-2500:] if test in worse else reason.rpartition("\n")[2][:200]
            print(f"{test}: {outcomes[test][0]}, then {here}; on NVIDIA's stack {there}\n    {reason}")
    print(
        f"== numba-cuda: {len(worse)} tests pass only on NVIDIA's stack{'' if complete else '; INCOMPLETE'}"
    )
    return complete and not worse


def main() -> int:
    site, peer = Path(os.environ["KEEL_SITE"]).resolve(), Path(os.environ["KEEL_PEER_PYTHONPATH"]).resolve()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        scratch = Path(folder)
        keel, nvidia = stack("keel keel keel", site), stack("nvidia nvidia nvidia", peer)
        mixed = stack("nvidia nvidia keel", core_alone(site, scratch / "our core"), peer)
        their_core = stack("keel keel nvidia", core_alone(peer, scratch / "their core"), site)
        large = stack("keel keel keel", site, *filter(None, [os.environ.get("KEEL_LARGE_CLIENTS")]))

        numba = start_numba(scratch / "numba-cuda.log", keel, max((os.cpu_count() or 1) - 1, 1))
        core_tests = ["cuda_core/tests", "-m", "not workspace", "--tb=short", "-n", "2"]
        libraries = [str(HERE / "tests"), "-rsf", "--tb=short", "-n", "3"]
        others = [
            Job.start(scratch / "nvmath, RMM, CuPy, PyTorch and numba-cuda-mlir.log", libraries, large, ROOT),
            Job.start(
                scratch / "NVIDIA's core on our bindings.log", [str(HERE / "nvidia_core")], their_core, ROOT
            ),
            Job.start(scratch / "cuda.core on NVIDIA's bindings.log", core_tests, mixed, ROOT),
        ]
        results = [compare_numba(numba, scratch, keel, nvidia), *(job.passed() for job in others)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
