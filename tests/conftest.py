import json
from pathlib import Path

import polars as pl
import pytest

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"


class Reference:
    """One folder of real data with a peer's answers."""

    def __init__(self, name):
        self.folder = REFERENCE / name
        if not self.folder.is_dir():
            pytest.skip(f"the reference data {name} are not beside the checkout")

    @property
    def expected(self):
        return json.loads((self.folder / "expected.json").read_text())

    def csv(self, name, **options):
        return pl.read_csv(self.folder / name, **{"infer_schema_length": None, **options})


@pytest.fixture
def reference():
    return Reference
