"""An emulated network for each module, with no other part of the sandbox."""

import pytest

from tests.support.standalone_network import StandaloneNetwork


@pytest.fixture(scope="module")
def module_network(tmp_path_factory):
    with StandaloneNetwork(tmp_path_factory.mktemp("network")) as network:
        network.fund()
        yield network


@pytest.fixture
def network(module_network):
    yield module_network
    module_network.set_mode("ok")
