"""The code blocks of a page under docs/, so that tests can run them."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def list_code_blocks(page):
    """Return the language and text of each code block on `page`, in order."""
    return re.findall(r"^```(\w+)\n(.*?)^```$", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def find_code_block(page, substring):
    """Return the only code block on `page` that contains `substring`."""
    [block] = [text for _, text in list_code_blocks(page) if substring in text]
    return block
