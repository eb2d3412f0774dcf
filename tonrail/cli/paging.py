"""Reading a whole list of the API, page by page."""

from collections.abc import Iterator
from typing import Any

lazy from tonrail_client import Client


def iterate_items(client: Client, path: str, **query: object) -> Iterator[dict[str, Any]]:
    """Yield the items of every page of `path`, which `query` filters."""
    query.setdefault("limit", 1000)
    while True:
        page = client.get_json(path, **query)
        yield from page["items"]
        if page["next"] is None:
            return
        query["cursor"] = page["next"]
