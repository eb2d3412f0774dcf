"""The interfaces to the chain that steps, jobs and venues depend on.

Addresses are raw and hashes are hex. Each method raises `ChainUnavailable` if it cannot answer.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from workflows.chain.ancestry import ParentMessage
from workflows.chain.transactions import ChainTransaction, Trace
from workflows.errors import ChainUnavailable

MESSAGES_PER_SEARCH = 50
"""How many hashes one call of `find_receivers` or `find_parents` carries."""
OWNERS_PER_CALL = 90
"""How many owners one call of `list_jetton_wallets` carries, within a URL of 8,000 bytes."""


@dataclass(frozen=True, slots=True)
class AccountState:
    balance: int = 0
    active: bool = False
    last_lt: int = 0
    interfaces: tuple[str, ...] = ()
    """The contract standards that the indexer detected, such as `jetton_wallet`."""


@dataclass(frozen=True, slots=True)
class JettonWalletState:
    address: str
    owner: str
    balance: int
    last_lt: int


@dataclass(frozen=True, slots=True)
class HistoryRecord:
    transaction: ChainTransaction
    encoded: bytes
    """The stored form of `transaction`, which `records.decode_transaction` reads."""


@dataclass(frozen=True, slots=True)
class HistoryPage:
    records: list[HistoryRecord]
    is_full: bool
    """The page reached the source's size limit, so another may follow."""


@dataclass(frozen=True, slots=True)
class ScannedTransaction:
    """Anyone's transaction. Few are ours, so the rest of it is parsed on demand."""

    account: str
    lt: int
    jetton_recipient: str | None
    """The owner whom its incoming jetton transfer request names. Anyone can forge that."""
    build_record: Callable[[], HistoryRecord]


@dataclass(frozen=True, slots=True)
class BlockRange:
    last_seqno: int
    transactions: list[ScannedTransaction]


class MethodFailed(ChainUnavailable):
    def __init__(self, address: str, name: str, exit_code: int) -> None:
        super().__init__(f"{name} on {address} exited with code {exit_code}")
        self.exit_code = exit_code

    @property
    def undeployed(self) -> bool:
        """The account has no code. Which of the two exit codes reports that depends on the node."""
        return self.exit_code in (-13, -256)


class DuplicateBroadcast(ChainUnavailable):
    """The network has this message already, which is expected of a rebroadcast."""


class ChainSource(Protocol):
    """Reads final transactions and account states. A trace's id is its root transaction's hash."""

    def get_network(self) -> str:
        """Return `mainnet`, `testnet`, or a description of another network."""

    def get_chain_time(self) -> int:
        """Return the Unix time of the newest indexed masterchain block."""

    def get_account_states(self, addresses: Iterable[str]) -> dict[str, AccountState]:
        """Return the state of each of `addresses`. An unknown account has the default state."""

    def get_jetton_state(self, wallet: str) -> AccountState:
        """Return the jetton balance of `wallet`, with the logical time at which it held."""

    def list_jetton_wallets(
        self, owners: Collection[str], masters: Collection[str]
    ) -> list[JettonWalletState]:
        """Return the wallets that the indexer attributes to `owners`, for jettons `masters`."""

    def get_history_page(self, account: str, after_lt: int) -> HistoryPage:
        """Return transactions of `account` after `after_lt`, oldest first, possibly with gaps."""

    def get_short_histories(self, accounts: Collection[str]) -> dict[str, HistoryPage]:
        """Return the whole history of each of `accounts` in one call, or none if it is too long."""

    def get_trace(self, root_hash: str) -> Trace:
        """Return the transactions that descend from transaction `root_hash` so far."""

    def find_receivers(self, message_hashes: Collection[str]) -> dict[str, ChainTransaction]:
        """Return the transactions that have received `message_hashes`, by message hash."""

    def find_parents(self, message_hashes: Collection[str]) -> dict[str, ParentMessage | None]:
        """Return the parent of each of `message_hashes` whose sending transaction is indexed.

        The parent is None if no internal message caused that transaction.
        """

    def get_jetton_decimals(self, master: str) -> int | None:
        """Return the decimals in the metadata of jetton `master`, or None if it is unavailable."""

    def run_method(self, address: str, name: str, *arguments: int | str) -> list[Any]:
        """Run get-method `name` and return its stack, or raise `MethodFailed`.

        String `arguments` are addresses. The stack holds integers, cells and lists.
        """

    def run_address_method(self, address: str, name: str, *arguments: int | str) -> str:
        """Run get-method `name`, whose result is an address."""

    def jetton_wallet(self, master: str, owner: str) -> str:
        """Return the address of `owner`'s wallet for the jetton `master`."""


class BlockSource(Protocol):
    """Reads the transactions of all accounts, by the masterchain block that commits them."""

    def get_last_seqno(self) -> int:
        """Return the seqno of the newest indexed masterchain block."""

    def read_blocks(self, first_seqno: int, max_seqno: int) -> BlockRange:
        """Read one or more consecutive blocks from `first_seqno`, up to `max_seqno` at most."""


class Broadcaster(Protocol):
    def broadcast(self, boc: bytes) -> None:
        """Submit the signed message `boc`. Neither success nor an error says whether it lands."""


class ChainClient(ChainSource, Broadcaster, Protocol):
    """A client that both reads and broadcasts."""
