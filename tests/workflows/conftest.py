"""Loads configurations for the tests of the rules."""

import pytest

from worker.container import Container

BASE_TOML = f'network = "mainnet"\nwallet.address = "0:{"1" * 64}"\n'


@pytest.fixture
def load_configuration(tmp_path):
    def load_configuration(text):
        (tmp_path / "rules.toml").write_text(BASE_TOML + text)
        return Container({"TONRAIL_CONFIG": str(tmp_path / "rules.toml")})

    return load_configuration
