"""Race schuss against its peers and print the results as Markdown."""

import argparse
import json
import logging
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks import cache, fits, racing, report
from benchmarks.isolation import Failure, Skip, isolated
from benchmarks.suites import SUITES
from benchmarks.workloads import Workload


def parser():
    parse = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parse.epilog = f"Suites: {', '.join(SUITES)}. Data and tuning are cached in {cache.folder()}."
    add = parse.add_argument
    add("names", nargs="*", default=["core"], metavar="SUITE or CASE", help="default: core; or all")
    add("--list", action="store_true", help="name every suite's cases")
    add("--json", type=Path, metavar="FILE", help="also write every sample, the hardware and the versions")
    add("--chart", type=Path, metavar="FILE", help="draw gap against time for core cases, in place of a table")
    add("--rounds", type=int, help="timings per contender (default: 3, or 1 for the longest races)")
    add("--retune", action="store_true", help="make the data and tune the peers again")
    only = parse.add_mutually_exclusive_group().add_argument
    only("--only-schuss", action="store_true", help="time schuss alone, beside cached peer times")
    only("--tune-only", action="store_true", help="fill the cache and race nothing")
    return parse


def select(names):
    """The chosen cases by suite, in the suites' order."""
    unknown = set(names).difference(["all"], SUITES, *SUITES.values())
    if unknown:
        raise ValueError(f"no suite or case is named {', '.join(sorted(unknown))}; --list names them")
    chosen, singles = {}, set(names)
    for suite, cases in SUITES.items():
        whole = suite in names or "all" in names
        if picked := {name: case for name, case in cases.items() if whole or name in singles}:
            chosen[suite] = picked
        singles -= set(picked)
    return chosen


def run_case(name, case, options):
    try:
        return {"case": name} | isolated(racing.run, name, case, options)
    except Skip as reason:
        return {"case": name, "skipped": str(reason)}
    except Failure as failure:
        print(*getattr(failure, "__notes__", []), file=sys.stderr)
        return {"case": name, "failed": str(failure)[:300]}


def load_schuss():
    """Pay for the imports once and not in each case's process, where any error shows again."""
    with suppress(Exception):
        fits.default_fit(Workload(np.eye(4), np.array([0.0, 1, 0, 1]), "logistic", 0.1))


def main(arguments=None):
    parse = parser()
    given = parse.parse_args(arguments)
    if given.list:
        print(*(f"{suite}: {' '.join(cases)}" for suite, cases in SUITES.items()), sep="\n")
        return 0
    try:
        chosen = select(given.names)
    except ValueError as error:
        parse.error(str(error))
    if given.rounds is not None and given.rounds < 1:
        parse.error("--rounds must be at least 1")
    if given.chart and list(chosen) != ["core"]:
        parse.error("--chart draws only core cases")

    # Loose tolerances make peers complain, and the gap says all that matters.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    if given.chart:
        from benchmarks.chart import draw

        draw(list(chosen["core"]), given.chart)
        return 0
    if not given.tune_only:
        load_schuss()
    options = racing.Options(given.retune, given.only_schuss, given.tune_only, given.rounds)
    results = {"machine": report.machine(), "suites": {}}
    done = {}  # A case may stand in two suites.
    print(report.introduction(results["machine"]))
    for suite, cases in chosen.items():
        print(report.header(suite), flush=True)
        rows = results["suites"][suite] = []
        for name, case in cases.items():
            done[name] = done.get(name) or run_case(name, case, options)
            rows.append(done[name])
            print(report.table_row(rows[-1]), flush=True)
            if given.json:
                given.json.write_text(json.dumps(results, indent=1))
        print(report.summary(rows))
    return int(any("failed" in row or report.misses_gap(row) for row in done.values()))
