"""Every public name of the released commit still exists. Additions are allowed."""

import json
import shutil
from pathlib import Path

import pytest

from tests.release.installation import REPOSITORY_ROOT, Installation
from tests.release.surface import (
    SNAPSHOT_FILE,
    SOURCE_CATEGORIES,
    collect_source_literals,
    collect_surface,
)

RELEASED_NAMES = json.loads(SNAPSHOT_FILE.read_text())


@pytest.fixture(scope="module")
def surface(tmp_path_factory):
    directory = tmp_path_factory.mktemp("surface")
    yield collect_surface(REPOSITORY_ROOT, directory)
    shutil.rmtree(directory / "sandbox")


@pytest.fixture(scope="module")
def source_literals():
    return collect_source_literals(REPOSITORY_ROOT)


def assert_released_names_exist(category, actual_names):
    missing_names = [name for name in RELEASED_NAMES[category] if name not in actual_names]

    assert RELEASED_NAMES[category]
    assert not missing_names, "\n".join([f"released {category} are missing:", *missing_names])


@pytest.mark.long
@pytest.mark.parametrize("category", sorted(RELEASED_NAMES.keys() - SOURCE_CATEGORIES))
def test_entry_points_expose_released_names(surface, category):
    assert_released_names_exist(category, surface[category])


@pytest.mark.parametrize("category", SOURCE_CATEGORIES)
def test_source_contains_released_names(source_literals, category):
    assert_released_names_exist(category, source_literals)


def test_released_configuration_keys_and_step_parameters_load(tmp_path):
    shutil.copy(Path(__file__).with_name("released_settings.toml"), tmp_path / "tonrail.toml")

    output = Installation(REPOSITORY_ROOT, tmp_path).run_command("config check tonrail.toml")

    assert "refund in TON" in output
