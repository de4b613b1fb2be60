"""Runs the benchmarks from a checkout: python -m bench [suite ...]."""

import argparse
import importlib

from bench.harness import describe_machine

SUITES = (
    "accuracy",
    "first_calls",
    "engine",
    "search",
    "data",
    "twins",
    "boundary",
    "files",
    "studies",
    "rare",
    "quadrature",
    "invariance",
    "coverage",
    "memory",
    "plan",
    "gpu",
)

parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="suite", help=f"{', '.join(SUITES)}; all by default")
suites = parser.parse_args().suites or SUITES
if unknown := set(suites) - set(SUITES):
    parser.error(f"no such suite: {', '.join(unknown)}")

print(describe_machine())
for suite in suites:
    columns = (
        ""
        if suite in ("accuracy", "coverage", "invariance", "plan")
        else f"{'first, s':>10}{'warm, s':>10}{'peak, MB':>10}"
    )
    print(f"\n{suite:<52}{columns}".rstrip())
    importlib.import_module(f"bench.{suite}").main()
