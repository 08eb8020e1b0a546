"""Saved models. `docs/formats.md` describes the format."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import _core
from ..errors import ModelError, TooLargeError

#: The largest saved model that `load` opens.
MAX_MODEL_BYTES = 1 << 30
#: For each kind of saved model, the function that opens it. A model's module adds its own.
OPENERS: dict[str, Callable[[_core.Saved], Any]] = {}


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once the writing has succeeded."""
    target = Path(path).resolve()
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
    return text.decode(errors="replace") if isinstance(text, bytes) else text


def from_json(text: str | bytes) -> Any:
    """Opens what a model's `to_json` gave. This runs no code from the text."""
    saved = _core.Saved(as_text(text))
    if saved.kind() not in OPENERS:
        raise ModelError(f"this release knows no model of the kind {saved.kind()!r}")
    return OPENERS[saved.kind()](saved)


def load(path: str | os.PathLike[str]) -> Any:
    """Opens a saved model of any kind. This runs no code from the file."""
    if (size := Path(path).stat().st_size) > MAX_MODEL_BYTES:
        raise TooLargeError(
            f"{path}: {size:,} bytes are more than the limit of {MAX_MODEL_BYTES:,}"
        )
    try:
        return from_json(Path(path).read_text(encoding="utf-8-sig"))
    except (ModelError, UnicodeDecodeError) as error:
        raise ModelError(f"{path}: {error}") from None
