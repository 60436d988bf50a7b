"""Runs the benchmarks, one after another. Each also runs alone: python -m benchmarks.NAME --help"""

import argparse
import importlib
import os
import platform
import subprocess
import sys

NAMES = ["exporter", "live", "pipeline", "ingest", "rules", "growth", "pages"]


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}")
    flags.add_argument("--tiny", action="store_true", help="check the results; times mean nothing")
    options = flags.parse_args()
    if unknown := [name for name in options.names if name not in NAMES]:
        flags.error(f"there is no benchmark {unknown[0]!r}; there are {', '.join(NAMES)}")
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}")
    print("A figure is the median of the runs, with the least and the most in brackets.")
    for name in options.names or NAMES:
        print(f"\n== {name} (load {os.getloadavg()[0]:.1f} before it)", flush=True)
        module = f"benchmarks.{name}"
        arguments = importlib.import_module(module).TINY if options.tiny else []
        if subprocess.run([sys.executable, "-m", module, *arguments], check=False).returncode:
            sys.exit(f"The benchmark {name} failed, so its figures do not count.")


if __name__ == "__main__":
    main()
