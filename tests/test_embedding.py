"""The library inside other programs: threads, processes and signals."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from naive import random_blim

import learnspace as ls
from learnspace import _core, runtime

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


def in_a_fork(*calls):
    """The outcome of each call in one forked child: True, or the message of our error."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def outcome(call):
        try:
            call()
        except ls.LearnspaceError as error:
            return str(error)
        return True

    child = context.Process(target=lambda: sender.send(list(map(outcome, calls))))
    child.start()
    sender.close()
    try:
        assert receiver.poll(60), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()


def whole_test():
    test = ls.Assessment(ls.from_json(MODEL.to_json()))
    while question := test.next_question():
        test.record(question, True)
    return ls.Assessment.from_json(MODEL, test.to_json()).result()


needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_without_the_threads_of_polars_gives_a_result_or_an_error(tmp_path):
    fitted, path = MODEL.fit(FRAME), tmp_path / "answers.csv"
    fitted.score(FRAME)
    FRAME.write_csv(path)
    finishing = [whole_test, lambda: MODEL.mastery(FRAME), lambda: MODEL.simulate(9, 1)]
    assert in_a_fork(*finishing) == [True] * 3
    others = [
        fitted.summary,
        fitted.standard_errors,
        fitted.model.parameters,
        MODEL.structure.prerequisites,
        lambda: fitted.score(FRAME),
        lambda: MODEL.mastery(FRAME.lazy()),
        lambda: ls.read_responses(path),
        lambda: ls.design_study(MODEL, 9).summary(),
        lambda: ls.recovery_study(MODEL, [50], 2),
    ]
    assert all(outcome is True or "forked" in outcome for outcome in in_a_fork(*others))


PREFORKED = """
import os, sys, learnspace as ls
model = ls.load(sys.argv[1])
ls.Assessment(model).result()
if os.fork() == 0:
    print(model.score(model.simulate(9, 1)).height, flush=True)
    os._exit(0)
os.wait()
"""


@needs_fork
def test_a_worker_forked_after_loading_a_model_can_do_everything(tmp_path):
    MODEL.save(tmp_path / "model.json")
    command = [sys.executable, "-W", "ignore", "-c", PREFORKED, tmp_path / "model.json"]
    assert subprocess.check_output(command, text=True, timeout=120) == "9\n"


def test_a_short_call_ends_while_a_long_job_holds_every_thread():
    class Enough(Exception):
        pass

    def meanwhile(steps):
        MODEL.mastery(FRAME.head(1), threads=1)
        raise Enough

    endless = {"tol": 0, "max_iter": 10**9, "accelerate": False, "starts": 1, "threads": 1}
    with pytest.raises(Enough):
        MODEL.fit(FRAME, progress=meanwhile, **endless)


def test_work_in_other_threads_stops_when_its_caller_gives_up():
    has_begun = threading.Event()

    def work(task, threads):
        if task == "fails":
            has_begun.wait()
            raise KeyError(task)
        endless = {"tol": 0, "max_iter": 10**9, "accelerate": False}
        MODEL.fit(FRAME, threads=threads, progress=lambda _: has_begun.set(), **endless)

    with pytest.raises(KeyError):
        runtime.in_threads(work, ["fails", "never ends"], runtime.run(2))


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


@contextmanager
def interrupted():
    """Expects the block to end on a signal that comes soon after its start."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("this system has no timer signal")
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGALRM, before)


def test_a_signal_stops_work_that_reports_no_steps_and_leaves_it_usable():
    pairs = [(f"{at}", f"{at}+") for at in range(40)]
    structure = ls.Structure.from_prerequisites(pairs)
    with interrupted():
        structure.core.count_up_to(3**40 // 2)
    assert structure.n_states == 3**40


def test_a_signal_stops_the_reading_of_very_many_states():
    # The rows share their memory, and reading them all would take hours.
    states = np.broadcast_to(np.arange(16) % 2 == 0, (10**12, 16))
    with interrupted():
        _core.Structure.from_states(list(map(str, range(16))), states)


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
    build = "cargo build --quiet --release --workspace --example assess --message-format json"
    messages = subprocess.check_output(build.split(), text=True, cwd=Path(__file__).parents[1])
    (program,) = filter(
        None, (json.loads(line).get("executable") for line in messages.splitlines())
    )
    output = subprocess.check_output(
        [program, tmp_path / "model.json"], input="y\n" * 30, text=True
    )
    assert output.endswith(
        "".join(f"{item}: {p:.3f}\n" for item, p in zip(MODEL.items, test.mastery(), strict=True))
    )
