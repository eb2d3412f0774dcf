"""The client's exceptions."""

from collections.abc import Mapping
from typing import Any, Self


class Refusal(Exception):
    """The server refused the request with the 4xx `status`, and nothing was changed."""

    def __init__(
        self, detail: str, code: str = "refused", field: str | None = None, status: int = 400
    ) -> None:
        super().__init__(detail)
        self.code, self.field, self.status = code, field, status

    @classmethod
    def from_problem(cls, problem: Mapping[str, Any]) -> Self:
        return cls(problem["detail"], problem["code"], problem["field"], problem["status"])


class Unavailable(Exception):
    """The outcome is unknown. Send the same request again, under the same key."""

    def __init__(self, detail: str, code: str = "service_unavailable") -> None:
        super().__init__(detail)
        self.code = code


class InvalidSignature(Exception):
    """A webhook's signature is missing, wrong or more than five minutes old."""
