"""A second installation beside the shared sandbox: its chain, with a new wallet and database."""

import os
import secrets
import sys
from pathlib import Path

import redis

from tonrail.sandbox.state import State

ROOT = Path(__file__).parents[2]


def build_shell_environment():
    """Return a shell's variables, with tonrail on PATH and none of its settings."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    return {"PATH": path, "PYTHONPATH": str(ROOT)}


def prepare_external_services(sandbox, redis_number):
    redis_url = f"{sandbox.redis.url.removesuffix('0')}{redis_number}"
    with redis.Redis.from_url(redis_url) as client:
        client.flushdb()
    inherited_names = ("TONRAIL_TONCENTER_URL", "TONRAIL_AML_URL", "TONRAIL_AML_KEY")
    return {
        **{name: sandbox.environment[name] for name in inherited_names},
        "TONRAIL_TONCENTER_KEY": "a-toncenter-key",
        "TONRAIL_DATABASE_URL": sandbox.postgres.create_database(f"new_{secrets.token_hex(4)}"),
        "TONRAIL_REDIS_URL": redis_url,
    }


def reserve_port(directory, name="port"):
    return str(State(directory / "ports.json").reserve_port(name))
