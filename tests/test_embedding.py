"""The library inside other programs: threads, processes and signals."""

import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from naive import random_blim

import learnspace as ls

MODEL = random_blim(1)
FRAME = MODEL.simulate(2000, seed=1)


def fit(model, frame):
    return model.fit(frame)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_a_child_process_fits_after_its_parent_has(method):
    expected = MODEL.fit(FRAME).log_likelihood
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(fit, (MODEL, FRAME)).get(60).log_likelihood == expected


def test_many_threads_share_one_model():
    def assess(seed):
        test = ls.Assessment(MODEL, select="random", seed=seed)
        while question := test.next_question():
            test.record(question, question.item < "q3")
        return test.mastery().tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(assess, range(200))) == [assess(seed) for seed in range(200)]


ENDLESS = """
import learnspace as ls
structure = ls.Structure.from_prerequisites([], map(str, range(12)))
frame = ls.Blim(structure).simulate(5000, seed=1)
try:
    ls.Blim(structure).fit(frame, tol=0, max_iter=10**9, progress=lambda n: print(n, flush=True))
except KeyboardInterrupt:
    print("stopped")
"""


def test_a_long_fit_reports_progress_and_stops_on_ctrl_c():
    def default_signals():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=default_signals,
    ) as child:
        try:
            while int(child.stdout.readline()) == 0:
                pass
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0].endswith("stopped\n")
        finally:
            child.kill()


def test_importing_loads_nothing_heavy():
    code = (
        "import numpy, polars, sys; before = set(sys.modules); import learnspace; "
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded - set(sys.stdlib_module_names) <= {"learnspace", "numpy", "polars"}


def test_the_rust_example_runs_a_saved_model(tmp_path):
    MODEL.save(tmp_path / "model.json")
    test = ls.Assessment(MODEL)
    while question := test.next_question():
        test.record(question, True)
    command = [
        "cargo",
        "run",
        "--quiet",
        "--profile",
        "test",
        "--example",
        "assess",
        tmp_path / "model.json",
    ]
    output = subprocess.check_output(
        command, input="y\n" * 30, text=True, cwd=Path(__file__).parents[1]
    )
    assert output.endswith(
        "".join(f"{item}: {p:.3f}\n" for item, p in zip(MODEL.items, test.mastery(), strict=True))
    )
