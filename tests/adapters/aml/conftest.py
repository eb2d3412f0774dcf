import json
import secrets
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from starlette.applications import Starlette

from adapters.aml.builtin import PROVIDERS
from adapters.aml.provider import ProviderOptions
from adapters.http import Http
from tonrail.sandbox.network.aml import build_aml_routes
from tonrail.sandbox.network.aml_protocols import ACCESS_ID, API_KEY


class AmlStub:
    def __init__(self, url):
        self.url = url
        self.http = Http(timeout_seconds=20)

    def configure(self, mode, **controls):
        reply = self.http.request("PUT", f"{self.url}/control/aml", json={"mode": mode, **controls})
        assert reply.status == 200, reply.body

    def get_report(self):
        return json.loads(self.http.request("GET", f"{self.url}/control/aml").body)

    def count_paid_calls(self, address):
        return self.get_report()["paid_calls"].get(address, 0)

    def build_provider(self, name, **options):
        defaults = {"url": f"{self.url}/aml/{name}", "key": API_KEY, "access_id": ACCESS_ID}
        return PROVIDERS[name](ProviderOptions(**defaults | options))


@contextmanager
def _serve_routes(routes):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(Starlette(routes=routes), log_config=None, access_log=False)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield AmlStub(f"http://127.0.0.1:{listener.getsockname()[1]}")
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def serve_routes():
    return _serve_routes


@pytest.fixture(scope="session")
def shared_stub(tmp_path_factory):
    with _serve_routes(build_aml_routes(tmp_path_factory.mktemp("aml"))) as running:
        yield running


@pytest.fixture
def stub(shared_stub):
    yield shared_stub
    shared_stub.configure("ok", risky=[], unknown=[], exposed={})


@pytest.fixture
def address():
    return f"0:{secrets.token_hex(32)}"
