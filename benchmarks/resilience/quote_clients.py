"""A process whose threads request quotes without pause, ignoring Retry-After, until SIGTERM.

It prints `STARTED` when every thread has had a response, and the count by status at the end.
"""

import json
import os
import signal
import sys
import threading
from collections import Counter
from http.client import HTTPConnection

from benchmarks.engines.http_client import HOST

STARTED = "started"
_BODY = json.dumps({"account": "quotes", "sell": "TON", "buy": "USDT", "amount": "1"})


def request_quotes_until_sigterm(port: int, client_count: int, api_key: str) -> None:
    headers = {"authorization": f"Bearer {api_key}", "content-type": "application/json"}
    statuses: list[str] = []
    first_responses = threading.Semaphore(0)

    def request_quote(connection: HTTPConnection) -> None:
        try:
            connection.request("POST", "/v1/quotes", _BODY, headers)
            response = connection.getresponse()
            response.read()
            statuses.append(str(response.status))
        except OSError as error:
            connection.close()
            statuses.append(type(error).__name__)

    def run_client() -> None:
        connection = HTTPConnection(HOST, port)
        request_quote(connection)
        first_responses.release()
        while True:
            request_quote(connection)

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    for _ in range(client_count):
        threading.Thread(target=run_client, daemon=True).start()
    for _ in range(client_count):
        first_responses.acquire()
    print(STARTED)
    signal.sigwait([signal.SIGTERM])
    print(json.dumps(Counter(statuses.copy())))


if __name__ == "__main__":
    request_quotes_until_sigterm(*map(int, sys.argv[1:]), os.environ["API_KEY"])
