import tomllib

from tests.support.command import run_tonrail
from tests.support.installation import ROOT


def test_the_version_option_prints_the_project_version():
    expected = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]

    assert run_tonrail({}, "--version") == (0, f"tonrail {expected}\n", "")
