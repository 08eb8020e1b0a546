"""Opening a saved model of any kind."""

import os
from pathlib import Path
from typing import cast

from ..errors import ModelError, TooLargeError
from .blim import Blim
from .course import Course
from .network import Network
from .storage import as_path, opened
from .tracing import DynamicNetwork, KnowledgeTracing, StructureTracing

type AnyModel = Blim | Network | KnowledgeTracing | DynamicNetwork | StructureTracing | Course

#: The largest saved model that `load` opens.
MAX_MODEL_BYTES = 1 << 30


def from_json(text: str | bytes) -> AnyModel:
    """Opens what a model's `to_json` gave. This runs no code from the text."""
    return cast(AnyModel, opened(text))


def load(path: str | os.PathLike[str]) -> AnyModel:
    """Opens a saved model of any kind. This runs no code from the file."""
    if (size := as_path(path).stat().st_size) > MAX_MODEL_BYTES:
        raise TooLargeError(
            f"{path}: {size:,} bytes are more than the limit of {MAX_MODEL_BYTES:,}"
        )
    try:
        return from_json(Path(path).read_text(encoding="utf-8-sig"))
    except (ModelError, UnicodeDecodeError) as error:
        raise ModelError(f"{path}: {error}") from None
