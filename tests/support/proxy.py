"""A loopback TCP proxy that lets a test watch, cut or stall a real connection."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    """Runs from its creation until `close()`, or the end of a `with` block."""

    def __init__(self, target_url):
        parts = urlsplit(target_url)
        self._target = (parts.hostname, parts.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        credentials, at, _ = parts.netloc.rpartition("@")
        host, port = self._listener.getsockname()
        self.url = parts._replace(netloc=f"{credentials}{at}{host}:{port}").geturl()
        self._callback = None
        self._errors = []
        self._sockets = set()
        self._closed = False
        self._traffic_enabled = threading.Event()
        self._traffic_enabled.set()
        self._acceptor = _start_thread(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def set_callback(self, callback):
        """Show each chunk to `callback(direction, data, connection)` before passing it on.

        `direction` is "request" or "reply", and `connection` is a dict for the state of that
        connection. Returning "cut" drops the chunk and closes both sides. Calls come from
        several threads. A `callback` of None removes it.
        """
        self._callback = callback

    def pause_traffic(self):
        """Stop forwarding data but keep connections open, as in a network partition."""
        self._traffic_enabled.clear()

    def resume_traffic(self):
        self._traffic_enabled.set()

    def close(self):
        """Drop every connection, and raise what a callback raised, if one did."""
        if not self._closed:
            self._closed = True
            socket.create_connection(self._listener.getsockname()).close()  # Wakes `accept`.
            self._acceptor.join()
            self._listener.close()
            _shutdown_sockets(*self._sockets)
            self.resume_traffic()
        if self._errors:
            raise self._errors[0]

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            if self._closed:
                client.close()
                return
            self._sockets.add(client)
            _start_thread(self._serve, client)

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(self._target) as server:
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets.add(server)
            connection = {}
            replies = _start_thread(self._forward_data, "reply", server, client, connection)
            self._forward_data("request", client, server, connection)
            replies.join()
            self._sockets.discard(server)
        self._sockets.discard(client)

    def _forward_data(self, direction, source, destination, connection):
        with suppress(OSError):
            while data := source.recv(1 << 18):
                self._traffic_enabled.wait()
                if self._invoke_callback(direction, data, connection) == "cut":
                    break
                destination.sendall(data)
            else:
                # One side has finished sending; the reply may still be in transit.
                self._traffic_enabled.wait()
                destination.shutdown(socket.SHUT_WR)
                return
        _shutdown_sockets(source, destination)

    def _invoke_callback(self, direction, data, connection):
        callback = self._callback
        try:
            return callback(direction, data, connection) if callback else "pass"
        except Exception as error:
            self._errors.append(error)
            return "cut"


def _start_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _shutdown_sockets(*sockets):
    for side in sockets:
        with suppress(OSError):
            side.shutdown(socket.SHUT_RDWR)
