"""Saved models. `docs/formats.md` describes the format."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import _core
from ..errors import LearnspaceError, ModelError

#: For each kind of saved model, the function that opens it. A model's module adds its own.
OPENERS: dict[str, Callable[[_core.Saved], object]] = {}


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once the writing has succeeded."""
    target = as_path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}{target.suffix}")
    try:
        draft.touch()
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(target)) from None
    try:
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def as_text(text: str | bytes) -> str:
    """JSON as it comes from a store, which may be as bytes."""
    if isinstance(text, bytes | bytearray | memoryview):
        return str(text, errors="replace")
    if not isinstance(text, str):
        raise ModelError(f"text must be what to_json gave, got {type(text).__name__}")
    return text if text.isascii() else text.encode(errors="replace").decode()


def as_path(path: object, error: type[LearnspaceError] = ModelError) -> Path:
    """The argument `path`, which names one file."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text or "\0" in text:
        raise error(f"path must name a file, as a text or a Path, got {path!r:.80}")
    return Path(text)


def opened(text: str | bytes) -> object:
    """The model that a text holds. Pickles call this."""
    saved = _core.Saved(as_text(text))
    if saved.kind() not in OPENERS:
        raise ModelError(f"this release knows no model of the kind {saved.kind()!r}")
    return OPENERS[saved.kind()](saved)
