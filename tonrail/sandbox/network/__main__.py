"""The network's process, which `tonrail.sandbox.emulator.build_command` starts."""

import argparse
import asyncio
import gc
from pathlib import Path

import uvicorn
from starlette.applications import Starlette

from tonrail.sandbox.network.aml import build_aml_routes
from tonrail.sandbox.network.controls import ControlApi
from tonrail.sandbox.network.emulated_network import EmulatedNetwork
from tonrail.sandbox.network.timing import TIMINGS
from tonrail.sandbox.network.toncenter import Toncenter
from workflows.address import Address


async def serve(network: EmulatedNetwork, directory: Path, port: int) -> None:
    routes = [
        *Toncenter(network).build_routes(),
        *ControlApi(network).build_routes(),
        *build_aml_routes(directory),
    ]
    config = uvicorn.Config(
        Starlette(routes=routes),
        host="127.0.0.1",
        port=port,
        access_log=False,
        log_level="warning",
        lifespan="off",
        ws="none",
        timeout_keep_alive=600,
        timeout_graceful_shutdown=1,
    )
    # If the chain fails, the process ends with it rather than serve a stalled chain.
    async with asyncio.TaskGroup() as tasks:
        blocks = tasks.create_task(network.chain.run())
        await uvicorn.Server(config).serve()
        blocks.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(description="The sandbox's chain, DEX and AML provider.")
    parser.add_argument("--dir", type=Path, required=True, help="where the chain is kept")
    parser.add_argument("--port", type=int, required=True, help="a port on 127.0.0.1")
    parser.add_argument("--wallet", required=True, help="the hot wallet's address")
    parser.add_argument("--timing", choices=TIMINGS, default="instant", help="the chain's speed")
    arguments = parser.parse_args()
    try:
        wallet = Address.parse(arguments.wallet).raw
    except ValueError as error:
        parser.error(f"--wallet: {error}")
    try:
        network = EmulatedNetwork(arguments.dir, wallet, TIMINGS[arguments.timing])
    except OSError as error:
        parser.error(f"--dir: {error}")
    gc.freeze()  # The libraries' objects live for ever, so scanning them is wasted time.
    asyncio.run(serve(network, arguments.dir, arguments.port))


if __name__ == "__main__":
    main()
