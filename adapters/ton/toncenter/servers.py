"""The Toncenter servers of an installation, and which of them may answer."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import zip_longest

from adapters.redaction import register_secrets
from workflows.errors import ChainUnavailable, ConfigurationError

_RETRY_SECONDS = 30
_VERIFY_INTERVAL_SECONDS = 5
_MAX_LAG_SECONDS = 60


class ServerFailed(ChainUnavailable):
    """The server gave no usable answer. Another one may."""


@dataclass(slots=True)
class Server:
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    chain_time: int = 0
    """The time of the newest block that it has reported."""
    verified_until: float = 0
    avoided_until: float = 0


def parse_servers(urls: str, keys: str | None) -> list[Server]:
    """Pair the comma-separated `urls` and `keys` by index, so that a key reaches one server."""
    url_list = [url.strip() for url in urls.split(",")]
    key_list = [key.strip() for key in (keys or "").split(",")]
    if not all(url_list):
        raise ConfigurationError(f"TONRAIL_TONCENTER_URL is empty at index {url_list.index('')}")
    if len(key_list) > len(url_list):
        raise ConfigurationError(
            f"TONRAIL_TONCENTER_KEY has {len(key_list)} keys, "
            f"but TONRAIL_TONCENTER_URL has {len(url_list)} URLs"
        )
    servers = []
    for url, key in zip_longest(url_list, key_list, fillvalue=""):
        register_secrets("TONRAIL_TONCENTER_URL", url)
        register_secrets("TONRAIL_TONCENTER_KEY", key)
        servers.append(Server(f"{url.rstrip('/')}/api/v3", {"X-Api-Key": key} if key else {}))
    return servers


class ServerPool:
    """Fails over between servers, without letting the chain appear to go back in time."""

    def __init__(
        self,
        servers: list[Server],
        network: str | None,
        fetch_head: Callable[[Server], tuple[str, int]],
    ) -> None:
        """`fetch_head` returns a server's network and the time of its newest block."""
        self._servers = servers
        self._network = network
        self._fetch_head = fetch_head

    def call_with_failover[T](self, request: Callable[[Server], T]) -> T:
        """Return the result of `request` from the first usable server. Failed ones go last."""
        if len(self._servers) == 1:
            return request(self._servers[0])
        now, causes = time.monotonic(), []
        for server in sorted(self._servers, key=lambda server: max(server.avoided_until, now)):
            try:
                self._verify_server(server)
                return request(server)
            except ServerFailed as failure:
                server.avoided_until = time.monotonic() + _RETRY_SECONDS
                causes.append(self._describe_failure(server, failure))
        raise ServerFailed("; ".join(causes))

    def list_failures(self) -> list[str]:
        """Return why each unusable server is so. It is empty if there is only one server."""
        causes = []
        for server in self._servers if len(self._servers) > 1 else []:
            try:
                self._verify_head(server)
            except ServerFailed as failure:
                causes.append(self._describe_failure(server, failure))
        return causes

    def _verify_server(self, server: Server) -> None:
        """Raise `ServerFailed` if `server` lacks blocks that an earlier answer has covered."""
        required_time = max(other.chain_time for other in self._servers)
        if server.chain_time < required_time or time.monotonic() >= server.verified_until:
            self._verify_head(server)
        if server.chain_time < required_time:
            raise ServerFailed(f"its index is {required_time - server.chain_time} s behind another")

    def _verify_head(self, server: Server) -> None:
        network, chain_time = self._fetch_head(server)
        if self._network not in (None, network):
            raise ServerFailed(f"it serves {network}, not {self._network}")
        if abs(lag_seconds := time.time() - chain_time) > _MAX_LAG_SECONDS:
            raise ServerFailed(f"its newest block is {lag_seconds:.0f} s old by this host's clock")
        server.chain_time = max(server.chain_time, chain_time)
        server.verified_until = time.monotonic() + _VERIFY_INTERVAL_SECONDS

    def _describe_failure(self, server: Server, failure: ServerFailed) -> str:
        return f"server {self._servers.index(server) + 1}: {failure}"
