"""The HTTP API as a back end calls it."""

import requests

from tests.support.driver import generate_name


class ApiClient(requests.Session):
    def __init__(self, url, key):
        super().__init__()
        self.url, self.trust_env = url, False
        if key:
            self.headers["Authorization"] = f"Bearer {key}"

    def request(self, method, path, **options):
        return super().request(method, self.url + path, **{"timeout": 90, **options})

    def submit_operation(self, path, body, key=None, **query):
        headers = {"Idempotency-Key": key or generate_name()}
        return self.post(path, json=body, headers=headers, params=query)


def build_treasury_transfer(amount="1", **fields):
    """Return the body of a transfer from the treasury to a new account."""
    parties = {"account": "treasury", "to_account": generate_name()}
    return {**parties, "currency": "TON", "amount": amount, **fields}


def parse_problem(reply):
    """Return the status, code and field of the error `reply`."""
    assert reply.headers["Content-Type"] == "application/problem+json", reply.text
    document = reply.json()
    assert document["status"] == reply.status_code
    return reply.status_code, document["code"], document["field"]
