"""The responses that producers and operators received."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Response:
    call_type: str
    """`submit`, `conflict` (a different request), `reuse`, `out_of_scope`, or a decision."""
    interface: str
    id: str | None = None
    status: str | None = None
    refusal: str | None = None


@dataclass
class ResponseLog:
    responses: defaultdict[str, list[Response]] = field(default_factory=lambda: defaultdict(list))
    """By idempotency key."""
    quotes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By the idempotency key of the planned swap."""
    decisions: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Actions attempted by key, even with no response: `cancel`, `reject`, or approvers' names."""
    retried_interfaces: list[str] = field(default_factory=list)
    """The interface of each call that got no response and was retried."""
    flood_status_codes: list[int] = field(default_factory=list)
    """The HTTP status of each response to the flood of quotes."""

    def record_response(
        self, key: str, call_type: str, interface: str, reply: dict[str, Any]
    ) -> dict[str, Any]:
        """Log `reply` under the idempotency key `key`, and return it."""
        fields = (reply.get("id"), reply.get("status"), reply.get("refusal"))
        self.responses[key].append(Response(call_type, interface, *fields))
        return reply

    def list_cancelled_keys(self) -> list[str]:
        return [
            key
            for key, responses in list(self.responses.items())
            if any(response.status == "cancelled" for response in responses)
        ]
