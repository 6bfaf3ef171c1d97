"""Measure staging and its peers side by side, and print Markdown tables."""

import argparse
import platform
from pathlib import Path

from benchmarks import accuracy, cohorts, gene_lists, interfaces, panels, speed, stops, validity
from benchmarks.harness import Bench, timed
from staging.core.quiet import quiet_libraries
from staging.run.workers import allotted_cores

SECTIONS = {
    "study": speed.study,
    "paper": speed.paper,
    "permutations": speed.permutations,
    "models": speed.models,
    "sfbs": speed.sfbs,
    "reading": speed.reading,
    "grid": speed.grid,
    "scaling": speed.scaling,
    "interfaces": interfaces.interfaces,
    "gpu": speed.gpu,
    "ensemble": accuracy.ensemble,
    "accuracy": accuracy.accuracy,
    "ablations": accuracy.ablations,
    "panels": panels.panels,
    "cohorts": cohorts.cohorts,
    "cohort-nulls": cohorts.cohort_nulls,
    "cohort-speed": cohorts.cohort_speed,
    "network": accuracy.network,
    "scores": accuracy.scores,
    "lists": validity.lists,
    "power": gene_lists.power,
    "nulls": gene_lists.nulls,
    "list-speed": gene_lists.list_speed,
    "noise": validity.noise,
    "stops": stops.stops,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--data", type=Path, help="the folder of public data sets; without it they are left out")
    parser.add_argument("--resplits", type=int, default=20, help="for the comparison of accuracy")
    parser.add_argument("--keep", type=Path, help="a folder in which peers' untimed results are kept for the next run")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown section: {', '.join(unknown)}")
    print(f"{platform.platform()}, {allotted_cores()} cores")
    with Bench(arguments.data, arguments.resplits, arguments.keep) as bench, quiet_libraries():
        for name in arguments.sections or SECTIONS:
            print(f"\n## {name}\n", flush=True)
            print(f"({timed(SECTIONS[name], bench)[0]:.0f} s)")
