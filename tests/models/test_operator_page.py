"""docs/operators.md says what the tests found."""

import os

import hosts
import operator_page
import pytest


def test_the_page_is_current():
    if not operator_page.is_complete():
        pytest.skip("needs the results of all the other tests")
    path = hosts.ROOT / "docs/operators.md"
    if os.environ.get("WEFT_WRITE_OPERATORS"):
        path.write_text(operator_page.page())
    assert path.read_text() == operator_page.page()
