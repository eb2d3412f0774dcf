"""The console, served from this process, and an HTTP client for it."""

import html
import re
import socket
import threading
from contextlib import contextmanager

import requests
import uvicorn

from tonrail.server import create_app


@contextmanager
def serve_console(system):
    """Serve the console on loopback, and yield its URL."""
    server = uvicorn.Server(uvicorn.Config(create_app(system), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(30)


def extract_text(markup):
    """Return the visible text of `markup` on one line."""
    inline = re.sub(r"</?(span|bdi|strong|a)\b[^>]*>", "", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", inline)).split())


class ConsoleClient:
    def __init__(self, url, key=None):
        self.url, self.session = f"{url}/console", requests.Session()
        self.session.trust_env = False
        if key:
            page = self.post("/sign-in", {"key": key})
            self.token = re.search(r'name="token" value="(\w+)"', page.text)[1]

    def get(self, path, **query):
        return self.session.get(self.url + path, params=query, timeout=30)

    def post(self, path, form, **options):
        return self.session.post(self.url + path, form, timeout=30, **options)

    def get_page_text(self, path, **query):
        page = self.get(path, **query)
        assert page.status_code == 200, extract_text(page.text)
        return extract_text(page.text)

    def search_operations(self, text, **query):
        page = self.get("/search", q=text, **query)
        assert page.status_code == 200, extract_text(page.text)
        return re.findall(r'href="/console/operations/(\w+)"', page.text)

    def submit_action(self, action, headers=None, **fields):
        form = {"token": self.token, "reason": "looked into it", "confirmed": "yes"}
        return self.post("/actions", form | {"action": action, **fields}, headers=headers)

    def submit_hold_action(self, operation, action, hold_id=None, **fields):
        target = f"{operation.id} {hold_id or operation.hold_id}"
        return self.submit_action(action, target=target, **fields)
