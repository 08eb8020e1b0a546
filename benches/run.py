"""Runs the named benchmarks, or all, and prints a Markdown table for each."""

import importlib
import sys
from pathlib import Path


def duration(seconds):
    if seconds is None:
        return ""
    unit, scale = next(pair for pair in [("s", 1), ("ms", 1e-3), ("µs", 0)] if seconds >= pair[1])
    value = seconds / (scale or 1e-6)
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def line(row):
    ratio = None if row.theirs is None else row.theirs / row.ours
    memory = " / ".join(f"{mb:,.0f}" for mb in (row.memory, row.their_memory) if mb is not None)
    missed = ", missed" if ratio and row.target and ratio < row.target else ""
    cells = [
        row.work,
        duration(row.ours),
        row.peer,
        duration(row.theirs),
        "" if ratio is None else f"{ratio:,.{0 if ratio >= 20 else 2}f}×",
        "" if row.target is None else f"{row.target:,.{0 if row.target >= 5 else 2}f}×{missed}",
        memory,
        row.note,
    ]
    return f"| {' | '.join(cells)} |"


def main():
    known = sorted(
        path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
    )
    for name in sys.argv[1:] or known:
        if name not in known:
            sys.exit(f"there is no benchmark {name!r}; there are {', '.join(known)}")
        print(f"\n### {name}\n")
        print("| Work | learnspace | Peer | Its time | Ratio | Target | Peak MB | Note |")
        print("| --- " * 8 + "|")
        for row in importlib.import_module(f"bench_{name}").run():
            print(line(row), flush=True)


if __name__ == "__main__":
    main()
