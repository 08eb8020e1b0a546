"""Seeded mutants of every sample give a result or a named cause."""

import pytest
from fuzz_files import READERS, fuzz


@pytest.mark.parametrize("name", READERS)
def test_mutants_are_read_or_refused(tmp_path, name):
    outcomes = fuzz(name, 40, 0, tmp_path)
    assert outcomes.total() == 40 and outcomes["refused"] > 0
