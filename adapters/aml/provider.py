"""The interface of an AML provider."""

from abc import ABC, abstractmethod
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field, SecretStr

from workflows.compliance.screening import Reply
from workflows.errors import Unavailable


class ProviderOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    url: str | None = None
    """None selects the provider's default URL."""
    key: SecretStr | None = None
    access_id: SecretStr | None = None
    """AMLBot's second credential."""
    asset: str = "TON"
    """The provider's code for the chain."""
    timeout_seconds: float = Field(default=60, gt=0, allow_inf_nan=False)


class ProviderUnavailable(Unavailable):
    """The provider returned no valid response. `cause` and `raw` must not contain a secret."""

    reason = "aml_unavailable"

    def __init__(
        self,
        cause: str,
        *,
        maybe_charged: bool = True,
        retry_after: float | None = None,
        raw: str = "",
        reference_lost: bool = False,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.maybe_charged = maybe_charged
        """False only when the provider certainly did not bill this call."""
        self.retry_after = retry_after
        self.raw = raw
        self.reference_lost = reference_lost
        """The polled check failed or is unknown, so only a new one can give a result."""


class Provider(ABC):
    """One instance serves many threads. It keeps no results and never retries."""

    name: ClassVar[str]
    calls_per_second: ClassVar[float] = 1
    """The default limit on `start`, shared by all workers."""

    def __init__(self, options: ProviderOptions) -> None:
        self.options = options

    @abstractmethod
    def start(self, address: str) -> Reply:
        """Start a paid check of the raw `address`, or raise `ProviderUnavailable`."""

    def poll(self, address: str, reference: str) -> Reply:
        """Fetch the check `reference`. Required only if `start` can return `Pending`."""
        raise ProviderUnavailable(
            f"{self.name} cannot fetch a pending check", maybe_charged=False, reference_lost=True
        )
