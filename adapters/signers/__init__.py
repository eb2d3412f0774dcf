"""The holders of wallet keys: a mnemonic in memory, or a Vault server."""
