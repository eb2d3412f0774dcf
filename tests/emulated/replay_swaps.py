"""Compares the stub with the recordings of STON.fi's own contracts on standard input."""

import json
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

from tonrail.sandbox.network.cells import Cell, Reader, Writer, derive_address
from tonrail.sandbox.network.dex.exchange import ROUTERS
from tonrail.sandbox.network.dex.protocol import (
    PAY_TO,
    SWAP,
    derive_pool_address,
    sort_pool_wallets,
)
from tonrail.sandbox.network.emulated_network import FUNDER, EmulatedNetwork
from tonrail.sandbox.network.jettons import JETTONS
from workflows.money import TON

ROUTER = ROUTERS[0]
# The recordings used the reference jetton, which has another code for too small a balance.
EXIT_CODES = {706: 47}


def replay_case(recorded, case, network):
    with closing(network.chain) as chain, ExitStack() as patches:
        addresses_by_role = _map_roles(network)
        address_map = {
            recorded["addresses"][role]: address for role, address in addresses_by_role.items()
        }
        if pool := case["pool_before"]:
            wallets = [pool["token0_wallet"], pool["token1_wallet"]]
            assert sort_pool_wallets(*sorted(wallets)) == wallets
            reserves = {
                address_map[wallet]: int(pool[f"reserve{n}"]) for n, wallet in enumerate(wallets)
            }
            network.exchange.set_pool(ROUTER, reserves)
        # One transaction a block, so that the clock can move between any two.
        patches.enter_context(patch("tonrail.sandbox.network.chain._MAX_BLOCK_TRANSACTIONS", 1))
        for count, message in enumerate(case["messages"], 1):
            body = _translate_addresses(Cell(message["body_boc"]), address_map)
            source, destination = (
                addresses_by_role[message["src"]],
                addresses_by_role[message["dst"]],
            )
            if message["src"] == "user":
                chain.inject_message(source, destination, int(message["value"]), body, bounce=True)
            chain.block_time = message["tx_now"]
            chain.make_block()
            assert len(chain.history.records) == count
            rendered = json.loads(chain.history.records[-1].json)
            sent = rendered["in_msg"]
            assert (sent["source"].lower(), sent["destination"].lower()) == (source, destination)
            assert (sent["bounce"], sent["bounced"]) == (message["bounce"], message["bounced"])
            assert _normalize_body(Cell(sent["message_content"]["body"])) == _normalize_body(body)
            assert abs(int(sent["value"]) - int(message["value"])) < 0.04 * 10**9
            assert len(rendered["out_msgs"]) == message["out_msgs"]
            code = message["compute_exit_code"]
            assert rendered["description"]["compute_ph"]["exit_code"] == EXIT_CODES.get(code, code)


def _map_roles(network):
    """Map each role in the recordings to a sandbox address."""
    roles = {"user": FUNDER, "router": ROUTER, "router_wallet_C": derive_address("router wallet C")}
    roles["router_pton_wallet"] = network.exchange.get_wallet_address(ROUTER, TON)
    for letter, jetton in zip("AB", JETTONS, strict=True):
        roles[f"user_wallet_{letter}"] = network.jettons.get_wallet_address(jetton, FUNDER)
        roles[f"router_wallet_{letter}"] = network.exchange.get_wallet_address(ROUTER, jetton)
    wallets = {letter: roles[f"router_wallet_{letter}"] for letter in "ABC"}
    wallets["TON"] = roles["router_pton_wallet"]
    for pair in (("TON", "A"), ("A", "B"), ("TON", "C")):
        roles["_".join(("pool", *pair))] = derive_pool_address(ROUTER, *map(wallets.get, pair))
    return roles


def _translate_addresses(cell, addresses):
    reader = Reader(cell)
    bits = reader.read_bits(reader.bits_left)
    for pair in addresses.items():
        old, new = (f"{int(address[2:], 16):0256b}" for address in pair)
        bits = bits.replace(old, new)
    writer = Writer().write_bits(bits)
    while reader.refs_left:
        writer.write_ref(_translate_addresses(reader.read_ref(), addresses))
    return writer.to_cell()


def _normalize_body(body):
    """Return `body` without the order of a pool's two sides, which depends on addresses."""
    reader = Reader(body)
    opcode, query_id = reader.read_uint(32), reader.read_uint(64)
    if opcode == SWAP:
        return (
            query_id,
            reader.read_address(),
            {reader.read_coins(), reader.read_coins()},
            reader.read_remainder().get_hash(),
        )
    if opcode == PAY_TO:
        head, payload = reader.read_bits(3 * 267 + 32), reader.read_maybe_ref()
        amounts_cell = Reader(reader.read_ref())
        forward = amounts_cell.read_coins()
        sides = {(amounts_cell.read_coins(), amounts_cell.read_address()) for _ in range(2)}
        return query_id, head, payload and payload.get_hash(), forward, sides
    if opcode == 0xFFFFFFFF:
        return query_id  # The rest of a bounce ends in part of an address.
    return body.get_hash()


# Some recorded swaps run out of gas, so the replay needs the prices from before May 2026.
@patch("tonrail.sandbox.network.tvm._GAS_PRICES", (40_000, 400 << 16))
@patch("tonrail.sandbox.network.tvm._FORWARDING_PRICES", (400_000, 400 << 16, 40_000 << 16))
@patch("tonrail.sandbox.network.messages._DEFAULT_FORWARD_FEE", 600_000)
def main():
    recorded = json.load(sys.stdin)
    for number, case in enumerate(recorded["cases"]):
        with (
            tempfile.TemporaryDirectory() as directory,
            patch("time.time", return_value=case["now"]),
        ):
            replay_case(
                recorded, case, EmulatedNetwork(Path(directory), derive_address("hot wallet"))
            )
        print(number)


if __name__ == "__main__":
    main()
