"""How near the engines' inner loops come to what one core can do, with AVX-512 and with AVX2.

The limit of arithmetic is a large matrix product in numpy. That of memory is BLAS's `y += a x` on
vectors in the second-level cache, which like the tree's loop loads two values and stores one.
"""

import os

import numpy as np
from harness import alone, timed
from scipy.linalg.blas import daxpy
from workloads import REFERENCE, curriculum, marble

import learnspace as ls

COLUMNS = ["Engine", "Vectors", "Billion operations a second", "Of arithmetic", "Of memory"]


def limits():
    matrix, room = np.ones((2000, 2000)), np.ones(70_000)
    x, y = room[-room.ctypes.data % 64 // 8 :][: 2 * 32_000].reshape(2, -1)

    def products():
        for _ in range(1000):
            daxpy(x, y)

    return 2000**3 / timed(lambda: matrix @ matrix, 5)[0], 1000 * len(x) / timed(products, 5)[0]


def rate(engine):
    """The operations a second of `mastery`, with all else that the call does counted against it."""
    if engine == "tree":
        structure = marble() if REFERENCE.is_dir() else curriculum(500, 1)
        model = ls.Blim(structure, prior=ls.SimpleLearning(0.9))
    else:
        model = ls.Blim(ls.Structure.from_prerequisites([], range(14)), prior=[2**-14] * 2**14)
    log = ls.design_study(model, 4000, select="random", stop=ls.stop.Questions(10)).log
    responses = ls.Responses.from_long(log)
    assert model.cost.engine == engine and responses.n_patterns > 3900
    seconds = timed(lambda: model.mastery(responses, threads=1), 10)[0]
    return model.core.n_operations() * responses.n_people / seconds


def run():
    before = dict(os.environ)
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    arithmetic, memory = alone(limits)
    yield ["numpy, matrices", "best", f"{arithmetic / 1e9:.1f}", "100%", ""]
    yield ["BLAS, vectors", "best", f"{memory / 1e9:.1f}", "", "100%"]
    for engine in ("listed", "tree"):
        for vectors in ("best", "avx2"):
            os.environ["LEARNSPACE_SIMD"] = vectors
            found = alone(rate, engine)
            of_memory = f"{found / memory:.0%}" if engine == "tree" else ""
            yield [engine, vectors, f"{found / 1e9:.1f}", f"{found / arithmetic:.0%}", of_memory]
    os.environ.clear()
    os.environ.update(before)
