import hashlib

import openpyxl
import pytest

from workflows.address import format_friendly_address


class Addresses:
    """`addresses[n]` is the same valid address in every run, and no other test module's."""

    def __init__(self, salt):
        self.salt = salt

    def get_raw(self, number):
        return "0:" + hashlib.sha256(f"{self.salt}{number}".encode()).hexdigest()

    def __getitem__(self, number):
        return format_friendly_address(self.get_raw(number))


@pytest.fixture
def addresses(request):
    return Addresses(request.node.nodeid)


@pytest.fixture
def save(tmp_path, addresses):
    """Writes text as a file, with `{0}`, `{1}` and so on standing for addresses."""

    def save(text, name="payout.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.format(*(addresses[n] for n in range(6))).encode(encoding))
        return path

    return save


@pytest.fixture
def save_workbook(tmp_path):
    def save(rows, change=lambda sheet: None):
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        change(workbook.active)
        workbook.save(tmp_path / "payout.xlsx")
        return tmp_path / "payout.xlsx"

    return save
