"""Runs the examples in the README and the manual, each page in a folder of its own."""

import pytest
from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser, SkipParser


@pytest.fixture(scope="module")
def in_a_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("page"))
        yield


pytest_collect_file = Sybil(
    [PythonCodeBlockParser(), SkipParser()], patterns=["*.md"], fixtures=["in_a_folder"]
).pytest()
