import pytest

from tests.support.tflite_tables import PAGES, refreshed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_tables_in_the_docs_are_current(page):
    text = page.read_text(encoding="utf-8")
    assert "<!-- table: " in text
    assert text == refreshed(text), "run python -m tests.support.tflite_tables"
