"""Mutates the sample files. A reader must give a result or one of the library's errors.

The tests make a short run. For a longer one: `python tests/fuzz_files.py ROUNDS [SEED]`.
"""

import faulthandler
import random
import re
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import learnspace as ls

DATA = Path(__file__).parent / "data"
SAMPLES = {
    ls.read_responses: ["wide.csv", "long.csv", "patterns.csv", "assistments.csv", "answers.srbt"],
    ls.read_structure: [
        "basis.srbt",
        "states.csv",
        "relation.csv",
        "clauses.csv",
        "prerequisites.csv",
        "clauses.json",
        "relation.json",
        "states.json",
    ],
    ls.read_qmatrix: ["qmatrix.csv", "qmatrix.json"],
    ls.read_network: ["network.bif", "network.net"],
    ls.load: ["blim-v1.json", "network-v1.json"],
}
READERS = {name: reader for reader, names in SAMPLES.items() for name in names}
PIECES = [
    *(bytes([byte]) for byte in b'\0\xff\n\r\t ,;"|{}[]()#%*=-.0129'),
    *rb"NA nan 1e999 -1 99999999999999999999 null {} [] item \ud800 /* ^a.*$".split(),
    "é٣²".encode(),
    b"[" * 5000,
]


def mutate(data, rng):
    """Up to three edits, each of a word or a line."""
    for _ in range(rng.randint(1, 3)):
        parts = re.findall(rng.choice([rb"\w+|\W", rb".*\n|.+"]), data) or [b""]
        at = rng.randrange(len(parts))
        edits = [
            b"",
            parts[at] * 2,
            rng.choice(parts),
            rng.choice(PIECES),
            parts[at] + rng.choice(PIECES),
        ]
        parts[at] = rng.choice(edits)
        data = b"".join(parts[:at] if rng.random() < 0.05 else parts)
    return data


def fuzz(name, rounds, seed, folder):
    """How many mutants of one sample were read, and how many refused."""
    rng, path, outcomes = random.Random(f"{name} {seed}"), folder / name, Counter()
    for _ in range(rounds):
        mutant = mutate((DATA / name).read_bytes(), rng)
        path.write_bytes(mutant)
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                READERS[name](path)
            outcomes["read"] += 1
        except ls.LearnspaceError:
            outcomes["refused"] += 1
        except BaseException as error:
            error.add_note(f"the mutant of {name}: {mutant!r:.2000}")
            raise
    return outcomes


if __name__ == "__main__":
    import resource

    rounds, seed = int(sys.argv[1]), sys.argv[2:]
    with tempfile.TemporaryDirectory() as folder:
        for name in READERS:
            faulthandler.dump_traceback_later(30 + rounds / 2, exit=True)
            print(name, dict(fuzz(name, rounds, seed, Path(folder))), flush=True)
    unit = 2**20 if sys.platform == "darwin" else 2**10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
    print(f"peak memory: {peak:.0f} MB")
    sys.exit(peak > 1000)
