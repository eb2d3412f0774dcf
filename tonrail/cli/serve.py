"""`tonrail serve`."""

import os
import signal
import socket
import threading
from functools import partial
from typing import Annotated
lazy import multiprocessing

import typer
lazy import uvicorn
lazy from fastapi import FastAPI
lazy from uvicorn.supervisors import Multiprocess

from worker.runtime import garbage_collection
from workflows.errors import ConfigurationError, Unavailable
lazy from adapters import logs
lazy from tonrail.server import create_app
lazy from tonrail.web.protocol import BoundedHttpProtocol
lazy from worker.container import Container


def serve(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    host: Annotated[
        str, typer.Option(help="Beyond loopback, put a proxy that speaks TLS in front.")
    ] = "127.0.0.1",
    read_timeout: Annotated[
        float,
        typer.Option(min=0.1, help="Seconds in which a request's headers and body must arrive."),
    ] = 30,
    workers: Annotated[int, typer.Option(min=1, help="Server processes that share the port.")] = 1,
) -> None:
    """Serve the HTTP API and the console."""
    # It may share an environment file with the workers, but has no use for the wallet's key.
    for name in list(os.environ):
        if name.startswith(("TONRAIL_WALLET_", "TONRAIL_VAULT_")):
            del os.environ[name]
    container = Container()
    logs.configure_logging()
    log = logs.get_logger(__name__)
    container.notifier  # noqa: B018  A missing Redis URL must show now, not after the first commit.
    try:
        container.database.check_connection()
    except Unavailable as error:
        log.warning("answering 503 until Postgres is back", cause=str(error))
    config = uvicorn.Config(
        partial(create_app, container) if workers == 1 else _create_child_app,
        factory=True,
        workers=workers,
        log_config=None,
        access_log=False,
        server_header=False,
        loop="uvloop",
        http=partial(BoundedHttpProtocol, read_timeout_seconds=read_timeout),  # type: ignore[arg-type]
        ws="none",
        # Longer than a load balancer's 60 s, or a request could cross our hang-up.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
        timeout_worker_healthcheck=30,
    )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigurationError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    log.info("serving", host=host, port=port, workers=workers)
    if workers == 1:
        uvicorn.Server(config).run([listener])
    else:
        container.close()
        Multiprocess(config, [listener]).run()


def _create_child_app() -> FastAPI:
    """Build the application in one of the processes that `--workers` spawns."""
    garbage_collection.configure_gc_thresholds()
    container = Container()
    logs.configure_logging()
    threading.Thread(target=_terminate_after_parent, daemon=True).start()
    return create_app(container)


def _terminate_after_parent() -> None:
    """Shut down once the parent process has exited, or a killed server would keep its port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
