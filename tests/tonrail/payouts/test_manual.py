import re
import shlex
from pathlib import Path

from tests.support.command import run_tonrail
from tests.support.driver import generate_name

PAGES = [Path(__file__).parents[3] / "docs" / name for name in ("payouts.md", "cli.md")]


def test_the_manuals_examples_run(driver, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    text = text.replace("payroll", driver.create_account(TON="20", USDT="400"))
    for name in ("alice", "bob", "order-17"):
        text = text.replace(name, generate_name(name))
    tables = re.findall(r"```csv\n(.*?)```", text, re.S)
    for name, table in zip(("may.csv", "balances.csv"), tables, strict=True):
        Path(name).write_text(table)
    commands = re.findall(r"^tonrail (.*)", text, re.M)
    assert len(commands) >= 10
    for command in commands:
        words = shlex.split(command, comments=True)
        ran = run_tonrail(driver.sandbox.environment, *words, typed="y\n")
        assert ran.code == 0, (command, ran)
    assert Path("may.2027-05.result.csv").read_text(encoding="utf-8").count("completed") == 2
