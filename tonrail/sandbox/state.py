"""A sandbox's persistent state: ports, passwords and keys, in private files."""

import json
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path

HOST = "127.0.0.1"


def write_private_file(path: Path, text: str) -> None:
    """Replace the file in one step, with one that only its owner can read."""
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", dir=path.parent, delete=False
    ) as temporary_file:
        temporary_file.write(text)
    Path(temporary_file.name).replace(path)


class State:
    """Named values in a JSON file."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._values: dict[str, str] = json.loads(path.read_bytes()) if path.exists() else {}

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def set(self, name: str, value: str) -> None:
        self._values[name] = value
        write_private_file(self._path, json.dumps(self._values, indent=2))

    def get_or_create(self, name: str, factory: Callable[[], str]) -> str:
        """Return the value of `name`, storing the result of `factory` if there is none."""
        if name not in self:
            self.set(name, factory())
        return self._values[name]

    def reserve_port(self, name: str) -> int:
        """Reserve a loopback port: the one stored under `name`, unless it is in use."""
        try:
            port = _bind_port(int(self._values.get(name, 0)))
        except OSError:
            port = _bind_port(0)
        self.set(name, str(port))
        return port


def _bind_port(port: int) -> int:
    # A closed connection leaves the port in TIME_WAIT: for a minute the system gives it to
    # nobody else, while a server that asks for it by number still gets it.
    with socket.create_server((HOST, port)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()
    return int(address[1])
