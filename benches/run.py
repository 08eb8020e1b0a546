"""Runs the named benchmarks, or all, and prints a Markdown table for each."""

import importlib
import itertools
import sys
from pathlib import Path

from harness import Row, duration

COLUMNS = ["Work", "learnspace", "Peer", "Its time", "Ratio", "Target", "Peak MB", "Note"]


def cells(row):
    ratio = None if row.theirs is None else row.theirs / row.ours
    memory = " / ".join(f"{mb:,.0f}" for mb in (row.memory, row.their_memory) if mb is not None)
    missed = ", missed" if ratio and row.target and ratio < row.target else ""
    return [
        row.work,
        duration(row.ours),
        row.peer,
        duration(row.theirs),
        "" if ratio is None else f"{ratio:,.{0 if ratio >= 20 else 2}f}×",
        "" if row.target is None else f"{row.target:,.{0 if row.target >= 5 else 2}f}×{missed}",
        memory,
        row.note,
    ]


def main():
    known = sorted(
        path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
    )
    for name in sys.argv[1:] or known:
        if name not in known:
            sys.exit(f"there is no benchmark {name!r}; there are {', '.join(known)}")
        print(f"\n### {name}\n")
        module = importlib.import_module(f"bench_{name}")
        columns = getattr(module, "COLUMNS", COLUMNS)
        for row in itertools.chain([columns, ["---"] * len(columns)], module.run()):
            print(f"| {' | '.join(cells(row) if isinstance(row, Row) else row)} |", flush=True)


if __name__ == "__main__":
    main()
