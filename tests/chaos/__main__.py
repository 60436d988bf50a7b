"""`make chaos`"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

from tests.chaos.faults import plan
from tests.chaos.run import log, run_chaos


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="make chaos ARGS=",
        description="Break every process while a fleet changes, then check what came out.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--seed", type=int, default=1, help="of the story and the faults")
    parser.add_argument("--faults", type=_count, default=200, help="how many")
    parser.add_argument("--transitions", type=_count, default=20_000, help="at least this many")
    parser.add_argument(
        "--sabotage", action="store_true", help="commit state before its events: the run must fail"
    )
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    logs = Path(tempfile.mkdtemp(prefix="fleetwire-chaos-"))
    log.info(f"seed {options.seed}; the logs will be in {logs}")
    faults = plan(options.seed, options.faults)
    report = run_chaos(options.seed, faults, options.transitions, logs, sabotage=options.sabotage)
    print(report)
    return 0 if report.passed else 1


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


sys.exit(main())
