"""An error in place of a hang, where a forked child needs polars' threads.

A fork copies polars' pool without its threads, and a query in the child then waits for ever. Any
call of ours may run a query, so the guard stands at the one place that all of them pass: the entry
to polars' compiled code. It is set only in a child, and refuses only calls that we make.
"""

import functools
import importlib
import inspect
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from types import MethodDescriptorType

import polars as pl

from .errors import LearnspaceError

#: The methods of polars' compiled classes that use no other thread. All others are guarded.
_SERIAL = {
    "PySeries": r"new_\w+|get_index\w*|dtype|name|rename|len|null_count|has_nulls|n_chunks|clone"
    r"|slice|to_list|to_numpy\w*|shape|__\w+__",
    "PyDataFrame": r"columns|dtypes|height|width|shape|get_columns?|get_column_index|to_series"
    r"|clone|__\w+__",
    "PyLazyFrame": r"__\w+__",
}
#: Its functions that do work. The others build expressions.
_WORKING = r"(concat_(df|series)|collect|read|scan|eager)\w*"
_THREAD_NAMES = r"polars-\d|async-executor"
#: Where threads have no names to read, a query that takes this many seconds is taken to hang.
_PATIENCE = 2.0


class _Pool:
    """What is known of polars' threads."""

    #: Whether they had started by the last fork, or `None` where the system does not tell.
    had_started: bool | None = False
    is_guarded = False
    probe: threading.Thread | None = None


def _before_fork() -> None:
    tasks = Path("/proc/self/task")
    if not tasks.is_dir():
        _Pool.had_started = None
    elif not _Pool.had_started:
        _Pool.had_started = any(re.match(_THREAD_NAMES, _name_of(at)) for at in tasks.iterdir())


def _name_of(task: Path) -> str:
    try:
        return (task / "comm").read_text(errors="replace")
    except OSError:  # The thread has just ended.
        return ""


def _would_hang() -> bool:
    if _Pool.had_started:
        return True
    if _Pool.probe is None:
        query = pl.DataFrame({"n": [2, 1]}).sort
        _Pool.probe = threading.Thread(target=query, args=("n",), daemon=True)
        _Pool.probe.start()
        _Pool.probe.join(_PATIENCE)
    return _Pool.probe.is_alive()


def _is_our_call() -> bool:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if module != __name__ and module.partition(".")[0] == __package__:
            return True
    return False


def _guarded[**P, T](call: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(call)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        if _is_our_call() and _would_hang():
            raise LearnspaceError(
                "this call needs polars, whose threads were lost when this process was forked. "
                'Start workers with "spawn" or "forkserver", or fork before polars is first used'
            )
        return call(*args, **kwargs)

    return guarded


def _in_child() -> None:
    _Pool.probe = None
    if _Pool.had_started is False or _Pool.is_guarded:
        return
    _Pool.is_guarded = True
    compiled = importlib.import_module("polars._plr")
    for name, function in list(vars(compiled).items()):
        if re.fullmatch(_WORKING, name):
            setattr(compiled, name, _guarded(function))
    for owner, serial in _SERIAL.items():
        cls = getattr(compiled, owner)
        for name, method in list(vars(cls).items()):
            if inspect.isroutine(method) and not re.fullmatch(serial, name):
                guarded = _guarded(getattr(cls, name))
                takes_self = isinstance(method, MethodDescriptorType)
                setattr(cls, name, guarded if takes_self else staticmethod(guarded))


def guard_forks() -> None:
    """Makes every later fork set the guard in its child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_in_child)
