"""Creating the schema, and verifying that a database belongs to this configuration."""

from adapters.postgres import invariants, schema
from adapters.postgres.chain import hot_wallets
from adapters.postgres.database import Database
from workflows.configuration import Configuration
from workflows.money import TON


def upgrade_database(url: str) -> str:
    """Create or upgrade the schema of the database at `url`, and return its version."""
    schema.upgrade_schema(url)
    return schema.VERSION


def verify_database(database: Database, configuration: Configuration) -> None:
    """Refuse a `database` with another schema version, network, wallet or currency definition.

    The first process records the network and the first wallet, which identifies the installation
    even after a rotation. A jetton's first ledger entry pins it.
    """
    values = {"network": configuration.network, "wallet.address": configuration.wallet.address}
    schema.check_schema(database)
    with database.transaction() as transaction:
        invariants.pin_values(transaction, values)
        hot_wallets.insert_first_wallet(transaction, configuration.wallet.address)
        # Issuing the first deposit address pins these, so the addresses are never left unwatched.
        options = configuration.deposit_addresses
        unset_values = {"deposit_addresses.recovery_public_key": "not set"}
        invariants.verify_values(transaction, options.pinned_values if options else unset_values)
        invariants.pin_currency(transaction, TON)
        invariants.verify_currencies(transaction, configuration.currencies.values())
