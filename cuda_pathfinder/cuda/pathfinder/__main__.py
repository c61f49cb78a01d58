"""The command line: `python -m cuda.pathfinder doctor [--json]`."""

import argparse
import json
import sys

from cuda.pathfinder._doctor import facts, findings, text


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m cuda.pathfinder")
    doctor = parser.add_subparsers(dest="command", required=True).add_parser(
        "doctor",
        help="report this environment's driver, GPUs, libraries and compilers",
        description="Reports what CUDA programs will use here. The status is 1 if it finds a problem.",
    )
    doctor.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args()

    report = facts.gather()
    report["findings"] = [vars(finding) for finding in findings.examine(report)]
    print(json.dumps(report, indent=2) if options.json else text.render(report))
    return int(any(finding["severity"] == findings.PROBLEM for finding in report["findings"]))


if __name__ == "__main__":
    sys.exit(main())
