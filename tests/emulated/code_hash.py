"""Prints the hash of the code that the emulator runs for the named contract."""

import sys

from tonrail.sandbox.network.tvm import load_contract_code

print(load_contract_code(sys.argv[1]).get_hash().lower())
