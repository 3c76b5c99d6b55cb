"""Time tlsmixed beside the installed peers, and print a Markdown report."""

import argparse
import re
import sys
from pathlib import Path

from .agreement import differences
from .cases import CASES
from .records import OURS, Absent
from .report import report
from .runner import run_case, version


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m validation.benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="where the real data sets are")
    parser.add_argument(
        "--only", default="", metavar="PATTERN", help="a regular expression to find in row names"
    )
    parser.add_argument("--quick", action="store_true", help="repeat less, and leave out the slow runs")
    parser.add_argument(
        "--rounds", type=int, default=1, metavar="N", help="how often the programs take turns at each row"
    )
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if args.data is not None and not args.data.is_dir():
        parser.error(f"--data: {args.data} is not a folder")
    try:
        cases = [case for case in CASES if re.search(args.only, case.name, re.IGNORECASE)]
    except re.error as error:
        parser.error(f"--only: {error}")
    if not cases:
        parser.error("--only matches none of these rows:\n" + "\n".join(case.name for case in CASES))

    programs = dict.fromkeys(program for case in cases for program in (OURS, *case.peers))
    versions = {program: version(program) for program in programs}
    if versions[OURS] is None:
        parser.error(f"{OURS} is not installed: run pip install -e .")
    installed = {program for program in programs if versions[program]}
    results = {}
    for number, case in enumerate(cases, 1):
        print(f"[{number}/{len(cases)}] {case.name}", file=sys.stderr, flush=True)
        results[case] = run_case(case, installed, args.data, args.quick, args.rounds)
    print("\n".join(report(results, versions)))

    failed = any(isinstance(o, Absent) and o.failed for found in results.values() for o in found.values())
    return int(failed or any(map(differences, results.values())))


if __name__ == "__main__":
    sys.exit(main())
