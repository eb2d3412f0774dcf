"""A webhook endpoint on loopback that verifies signatures."""

import base64
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from standardwebhooks import Webhook

SECRET = f"whsec_{base64.b64encode(bytes(range(32))).decode()}"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        event = Webhook(SECRET).verify(body, dict(self.headers))
        is_available = self.server.is_available
        events = self.server.accepted_events if is_available else self.server.refused_events
        events[event["id"]] = event
        self.send_response(204 if is_available else 503)
        self.end_headers()

    def log_message(self, *arguments):
        pass


class WebhookReceiver(ThreadingHTTPServer):
    """Responds with 503 until `is_available` is set. Records events by id."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.is_available = False
        self.accepted_events = {}
        self.refused_events = {}

    def configure_endpoint(self, installation):
        """Append this endpoint to the configuration file. Return `installation` with the secret."""
        url = f"http://127.0.0.1:{self.server_port}/"
        with Path(installation.variables["TONRAIL_CONFIG"]).open("a") as file:
            file.write(f'\n[[webhooks]]\nname = "backend"\nurl = "{url}"\n')
        return installation.override_variables(TONRAIL_WEBHOOK_BACKEND_SECRET=SECRET)


@contextmanager
def start_webhook_receiver():
    with WebhookReceiver() as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()
