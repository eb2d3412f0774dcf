"""The outcomes of a step. Each `code` is stored in `history.outcome` and shown in timelines."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from workflows.compliance.holds import HoldKind


@dataclass(frozen=True, slots=True)
class Done:
    """The step is finished and never runs again."""

    code: ClassVar[str] = "done"
    output: Mapping[str, Any] | None = None
    writes: Callable[[Any], object] | None = None
    """Called with the SQLAlchemy connection whose transaction commits the checkpoint."""


@dataclass(frozen=True, slots=True)
class Retry:
    """Run the step again after `seconds`, or after a backoff. The operation stays `pending`."""

    code: ClassVar[str] = "retry"
    reason: str = "waiting"
    detail: str = ""
    seconds: float | None = None


@dataclass(frozen=True, slots=True)
class Block:
    """A check could not be made. The operation is `blocked` and is retried automatically."""

    code: ClassVar[str] = "block"
    reason: str
    detail: str = ""
    seconds: float | None = None


@dataclass(frozen=True, slots=True)
class Hold:
    """An operator must decide. After approval, the step reruns with `matter` in `run.approved`."""

    code: ClassVar[str] = "hold"
    reason: str
    detail: str = ""
    kind: HoldKind = "review"
    approvals: int = 1
    matter: str | None = None
    """The subject of the approval. Defaults to `reason`."""


@dataclass(frozen=True, slots=True)
class Reject:
    """A rule or an operator refused the operation. Reserved funds are released."""

    code: ClassVar[str] = "reject"
    reason: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Fail:
    """The chain proved that the transfer did not happen. Reserved funds are released."""

    code: ClassVar[str] = "fail"
    reason: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Cancel:
    """The producer cancelled the request. Reserved funds are released."""

    code: ClassVar[str] = "cancel"
    reason: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Error:
    """The step raised an unexpected exception. The run neither advances nor releases its funds."""

    code: ClassVar[str] = "error"
    detail: str
    reason: str = "step_error"


Stop = Reject | Fail | Cancel
Outcome = Done | Retry | Block | Hold | Stop | Error
