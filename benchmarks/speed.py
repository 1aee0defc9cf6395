"""Measure the speed targets, beside ddmin, picire and shrinkray. Run it with `make bench`, on an idle machine.

Each row replaces its earlier self in speed.json, from which speed.md and speed.svg are drawn.
The exit code is 1 if a row could not be measured. A target that is missed is a result like any other.
"""

import argparse
import platform
import sys
import time
import traceback
from collections.abc import Callable
from datetime import date
from functools import partial
from importlib.metadata import version
from pathlib import Path

from benchmarks import costs, marked, results, tables
from benchmarks.chart import chart
from benchmarks.commands import ROOT, Unmeasurable
from benchmarks.overhead import overhead
from benchmarks.races import Effort, against_peers, third_party
from benchmarks.results import Row
from pytest_reproseed.plugin.options import above_zero

ROWS: dict[str, Callable[[Effort], Row]] = {
    "launched": partial(against_peers, "duplicate-submit, launched app", "duplicate_submit", {"ddmin": 6}),
    "by-hand": partial(
        against_peers,
        "duplicate-submit, app started by hand",
        "duplicate_submit",
        {"ddmin": 2},
        by_hand=True,
    ),
    "stale-search": partial(against_peers, "stale-search, launched app", "stale_search", {}),
    "journey": partial(
        against_peers,
        "100-step journey, launched app",
        "long_journey",
        {"ddmin": 10, "picire": 2},
        capped=True,
    ),
    "todomvc": partial(third_party, "Marked test on TodoMVC", "todomvc_loop", 14),
    "flask-admin": partial(third_party, "Marked test on Flask-Admin", "flask_admin_double_save", 10),
    "corpus": marked.corpus,
    "reducers": marked.against_reducers,
    "length": marked.length,
    "workers": marked.two_workers,
    "overhead": overhead,
    "thousand": costs.thousand_steps,
    "memory": costs.memory,
    "start-up": costs.start_up,
    "simulated": costs.simulated,
    "steady": costs.steady,
}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", action="extend", choices=ROWS, metavar="NAME", help=f"rows: {', '.join(ROWS)}")
    add("--draw", action="store_true", help="measure nothing; only draw the table and the chart again")
    add(
        "--out", type=Path, default=ROOT / "benchmarks" / "results", metavar="DIR", help="for the three files"
    )
    add("--runs", type=above_zero(int), metavar="N", help="repeat this often wherever a row repeats")
    add(
        "--cap-margin",
        type=above_zero(float),
        default=Effort.cap_margin,
        metavar="X",
        help="on the journey, stop a peer at X times the target ratio times our time (default: %(default)s)",
    )
    add(
        "--peer-seconds",
        type=above_zero(float),
        default=Effort.peer_seconds,
        metavar="S",
        help="stop every peer after this long",
    )
    return parser.parse_args()


def _setting() -> str:
    machine = f"{costs.cores()} {platform.machine()} cores, {platform.system()}"
    packages = ", ".join(f"{name} {version(name)}" for name in ("pytest", "playwright", "picire"))
    return f"Measured on {date.today()} with {machine}, Python {platform.python_version()}, {packages}."


def _merge(folder: Path, new: dict[str, Row]) -> list[Row]:
    known = results.read(folder / "speed.json") | new
    rows = {name: known[name] for name in ROWS if name in known}
    folder.mkdir(parents=True, exist_ok=True)
    results.write(folder / "speed.json", rows)
    ordered = list(rows.values())
    (folder / "speed.md").write_text(tables.markdown(ordered), encoding="utf-8")
    (folder / "speed.svg").write_text(chart(ordered), encoding="utf-8")
    return ordered


def main() -> None:
    options = _arguments()
    effort, failed = Effort(options.runs, options.cap_margin, options.peer_seconds), []
    rows, setting = _merge(options.out, {}), _setting()
    for name in [] if options.draw else options.only or ROWS:
        print(f"\n### {name}\n", flush=True)
        began = time.monotonic()
        try:
            row = ROWS[name](effort)
        except Exception as error:
            # The other rows are still worth their time.
            print(error if isinstance(error, Unmeasurable) else traceback.format_exc(), flush=True)
            failed.append(name)
            continue
        row.setting = setting
        rows = _merge(options.out, {name: row})
        print(f"{tables.figures(row)}\n\nThe row took {time.monotonic() - began:.0f} s.", flush=True)
    print(f"\n### All rows in {options.out / 'speed.json'}\n\n{tables.targets(rows)}")
    if failed:
        sys.exit(f"\nNot measured, so any earlier figures remain: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
