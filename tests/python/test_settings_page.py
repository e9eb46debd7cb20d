from pathlib import Path

from tools.settings_page import page


def test_page_is_current(miter):
    assert Path("docs/settings.md").read_text() == page(miter.path), "Run tools/settings_page.py as the page says."
