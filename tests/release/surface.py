"""Collects the public names of a version of tonrail, by category.

`python -m tests.release.surface` rewrites the snapshot from the released commit.
"""

import ast
import json
import re
import tempfile
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.release.installation import (
    Installation,
    create_session,
    derive_address,
    extract_release,
    map_concurrently,
    parse_response,
)
from tests.release.webhook_receiver import start_webhook_receiver

SNAPSHOT_FILE = Path(__file__).with_name("released_surface.json")
SOURCE_CATEGORIES = ("environment variables", "reasons", "error codes")
"""No entry point lists these, so they are looked up among the source's string literals."""

_PACKAGES = ("tonrail", "worker", "steps", "adapters", "workflows")
_PATHS_OUTSIDE_OPENAPI = (
    "/health/ready",
    "/metrics",
    "/openapi.json",
    "/console/",
    "/console/operations",
    "/console/review",
    "/console/workflows",
)


def collect_surface(source_directory, working_directory):
    """Return a set of names for each category that is not in `SOURCE_CATEGORIES`."""
    installation = Installation(source_directory, working_directory)
    surface = _collect_cli_syntax(installation) | _collect_python_names(installation)
    with start_webhook_receiver() as receiver, installation.start_sandbox(0) as sandbox:
        surface["sandbox variables"] = {*sandbox.variables, "TONRAIL_API_URL"}
        sandbox = receiver.configure_endpoint(sandbox)
        _configure_cold_address(sandbox)
        surface |= _collect_http_surface(sandbox)
        # The sandbox's own API server started before the configuration was complete.
        with sandbox.start_api() as server:
            with sandbox.start_worker():
                sandbox.wait_for_treasury_funding()
                remote = server.override_variables(TONRAIL_API_URL=server.api_url)
                surface |= _collect_command_output(remote)
                surface["Celery tasks"] = set(sandbox.inspect_worker("registered"))
                queues = sandbox.inspect_worker("active_queues")
                surface["Celery queues"] = {queue["name"] for queue in queues}
            surface["metrics"] = _collect_metrics(server)
    return surface


def collect_source_literals(source_directory):
    """Return the product's Python and SQL string literals, also with the prefix `TONRAIL_`."""
    literals = set()
    for package in _PACKAGES:
        for path in (source_directory / package).rglob("*"):
            # These repeat names that are defined elsewhere, and would hide a rename.
            if {"sandbox", "console"} & set(path.relative_to(source_directory).parts):
                continue
            if path.suffix == ".sql":
                literals.update(re.findall(r"'(\w+)'", path.read_text()))
            elif path.suffix == ".py":
                nodes = ast.walk(ast.parse(path.read_bytes()))
                values = (node.value for node in nodes if isinstance(node, ast.Constant))
                literals.update(value for value in values if isinstance(value, str))
    return literals | {f"TONRAIL_{literal}" for literal in literals}


def _collect_cli_syntax(installation):
    script = Path(__file__).with_name("print_help.py")
    names = set()
    for command, text in json.loads(installation.run_python("-P", script)).items():
        names.add(command)
        sections = dict(re.findall(r"^(\w+):\n((?:  .*\n)+)", text, re.MULTILINE))
        arguments = re.findall(r"^  (\S+)", sections.get("Arguments", ""), re.MULTILINE)
        for position, argument in enumerate(arguments, 1):
            names.add(f"{command} argument {position}: {argument}")
        for declaration in re.findall(r"^  (-\S+(?: \S+)*)", sections["Options"], re.MULTILINE):
            for option in set(re.findall(r"--[\w-]+", declaration)) - {"--help"}:
                choices = re.findall(r"(?<=\|)\w+|\w+(?=\|)", declaration)
                names.add(f"{command} {option}")
                names.update(f"{command} {option} {choice}" for choice in choices)
    return {"commands": names}


def _collect_python_names(installation):
    script = "import tonrail; print(*(name for name in tonrail.__all__ if hasattr(tonrail, name)))"
    return {"Python names": set(installation.run_python("-c", script).split())}


def _collect_http_surface(sandbox):
    document = sandbox.get_json("/openapi.json")
    routes, fields = set(), set()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            routes |= {route, f"{route} operationId {operation['operationId']}"}
            for parameter in operation.get("parameters", []):
                routes.add(f"{route} {parameter['in']} {parameter['name']}")
            bodies = {"request": operation.get("requestBody", {}), **operation["responses"]}
            routes.update(f"{route} status {status}" for status in operation["responses"])
            for label, body in bodies.items():
                # All error responses share one schema, so it is recorded once for each field.
                prefix = "error" if label[0] in "45" else f"{route} {label}"
                for content in body.get("content", {}).values():
                    paths = _list_schema_fields(content["schema"], document)
                    fields.update(f"{prefix} {field_path}" for field_path in paths)
    with create_session() as session:
        api_key = sandbox.variables["TONRAIL_OPERATOR_KEY"]
        session.headers["Authorization"] = f"Bearer {api_key}"
        session.post(f"{sandbox.api_url}/console/sign-in", {"key": api_key})
        for path in _PATHS_OUTSIDE_OPENAPI:
            if session.get(sandbox.api_url + path, allow_redirects=False).status_code == 200:
                routes.add(f"GET {path}")
    statuses = {match[1] for name in fields if (match := re.search(r"\.status=(\w+)$", name))}
    fields = {name for name in fields if ".status=" not in name}
    return {"routes": routes, "HTTP fields": fields, "statuses": statuses}


def _list_schema_fields(schema, document, path=""):
    """Yield the path of each field and enum value. Schema names are not part of a path."""
    if reference := schema.get("$ref"):
        schema = document["components"]["schemas"][reference.rpartition("/")[2]]
    for value in schema.get("enum", []):
        yield f"{path}={value}"
    for name, child in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _list_schema_fields(child, document, f"{path}.{name}")
    for keyword, suffix in [("items", "[]"), ("additionalProperties", ".*")]:
        if isinstance(child := schema.get(keyword), dict):
            yield from _list_schema_fields(child, document, path + suffix)
    for keyword in ("anyOf", "oneOf", "allOf"):
        for child in schema.get(keyword, []):
            yield from _list_schema_fields(child, document, path)


def _list_json_fields(value, path=""):
    if isinstance(value, dict):
        for name, child in value.items():
            yield f"{path}.{name}"
            yield from _list_json_fields(child, f"{path}.{name}")
    elif isinstance(value, list):
        for child in value:
            yield from _list_json_fields(child, f"{path}[]")


def _configure_cold_address(sandbox):
    path = Path(sandbox.variables["TONRAIL_CONFIG"])
    table = f'[treasury]\ncold = ["{derive_address("cold")}"]'
    path.write_text(path.read_text().replace("[treasury]", table))


def _collect_command_output(sandbox):
    """Run the commands that have `--json` or write CSV, and return the fields of their output."""
    fields = set()

    def record_fields(label, command):
        # Exit code 1 is a refusal or a failed check. Both print JSON.
        output = sandbox.run_json_command(command, exit_codes=(0, 1))
        fields.update(f"{label} {path}" for path in _list_json_fields(output))
        return output

    def record_commands(arguments_by_command):
        calls = {name: (name, f"{name} {text}") for name, text in arguments_by_command.items()}
        return map_concurrently(record_fields, calls)

    def submit_withdrawal(key, amount):
        body = {"account": "treasury", "currency": "TON", "amount": amount}
        body["address"] = derive_address(key)
        return parse_response(sandbox.post_as_producer("/v1/withdrawals", body, key))["id"]

    address, reason = derive_address("recipient"), "--reason Checked"
    payout_file = sandbox.working_directory / "payout.csv"
    payout_file.write_text(f"address,amount,currency\n{address},1,TON\n")
    held_id, cancelled_id = (submit_withdrawal(key, "2000") for key in ("held", "cancelled"))
    rejected_id = submit_withdrawal("rejected", "0.01")
    transfer = {"account": "treasury", "to_account": "bob", "currency": "TON", "amount": "1"}
    outputs = record_commands(
        {
            "payout": "payout.csv --account treasury --batch first --yes --result result.csv",
            "withdraw": f"1 TON {address} --account treasury --key withdrawal --wait",
            "transfer": "1 TON bob --account treasury --key transfer --wait",
            "submit": f"transfer '{json.dumps(transfer)}' --key submit",
            "treasury sweep": f"1 TON {derive_address('cold')} --from excess --key sweep {reason}",
            "deposit-details": "bob",
            "freeze": f"mallory {reason}",
            "quote": "1 TON USDT --account treasury",
        }
    )
    hold_id = sandbox.wait_for_status(held_id, "held")["hold_id"]
    sandbox.wait_for_status(cancelled_id, "held")
    sandbox.wait_for_status(rejected_id, "rejected")
    record_commands(
        {
            "swap": outputs["quote"]["id"],
            "cancel": f"{cancelled_id} {reason}",
            "review approve": f"{hold_id} {reason}",
            "frozen": "",
        }
    )
    sandbox.call_control("PUT", "aml", mode="down")
    blocked_id = submit_withdrawal("blocked", "1")
    record_commands(
        {
            "doctor": "",
            "show": "withdrawal --full",
            "balance": "bob",
            "review list": "",
            "unfreeze": f"mallory {reason}",
            "audit": held_id,
            "keys list": "",
            "webhooks status": "",
            "wallet show": "",
            "treasury show": "",
            "reconcile": "",
        }
    )
    # Without the URL, the command also lists the sweep, which no producer's key reaches.
    listing = sandbox.override_variables(TONRAIL_API_URL="").run_json_command("list")
    fields.update(f"list {path}" for path in _list_json_fields(listing))
    record_fields("error", "show no-such-key")
    sandbox.wait_for_status(blocked_id, "blocked")

    exports = {
        "export entries": ("export entries --month 2027-01",),
        "export balances": ("export balances --date 2027-01-01",),
    }
    tables = map_concurrently(sandbox.run_command, exports)
    tables["payout result"] = payout_file.with_name("result.csv").read_text("utf-8-sig")
    timelines = [
        sandbox.call_api("GET", f"/v1/operations/{operation['id']}/timeline").text
        for operation in sandbox.list_operations()
    ]
    return {
        "--json fields": fields,
        "CSV columns": {
            f"{name} {column}"
            for name, text in tables.items()
            for column in text.splitlines()[0].split(",")
        },
        "timeline outcomes": set(re.findall(r'"outcome": ?"(\w+)"', "".join(timelines))),
    }


def _collect_metrics(sandbox):
    """Return each series' name, alone and with each label. No worker may be running."""
    # An operation that stays due gives `tonrail_oldest_due_run_seconds` a series.
    body = {"account": "treasury", "to_account": "bob", "currency": "TON", "amount": "1"}
    parse_response(sandbox.post_as_producer("/v1/transfers", body, "due"))
    names = set()
    for family in text_string_to_metric_families(sandbox.call_api("GET", "/metrics").text):
        for sample in family.samples:
            names |= {sample.name, *(f"{sample.name}{{{label}}}" for label in sample.labels)}
    return names


def _read_documented_names(source_directory):
    """Return the names in `SOURCE_CATEGORIES` that the manual shows."""

    def read_table_column(page, header, column_index):
        text = (source_directory / "docs" / page).read_text()
        rows = text.partition(header)[2].partition("\n\n")[0].splitlines()[2:]
        cells = " ".join(row.split("|")[column_index + 1] for row in rows)
        return set(re.findall(r"`(\w+)`", cells))

    # The source builds these names at run time. They are among the "sandbox variables".
    aml_variables = {"TONRAIL_AML_URL", "TONRAIL_AML_KEY", "TONRAIL_AML_ACCESS_ID"}
    variables = read_table_column("configuration.md", "| Variable |", 0) - aml_variables
    waiting_reasons = {"awaiting_chain", "awaiting_delivery", "batching", "chain_unavailable"}
    return {
        "environment variables": variables,
        "reasons": read_table_column("steps.md", "| Status | Reason |", 1)
        | waiting_reasons
        | {"rate_limited", "compliance_review"},
        "error codes": read_table_column("integration.md", "| HTTP status |", 1)
        | read_table_column("swaps.md", "| Refusal |", 0)
        | {"cursor_lost"},
    }


def write_snapshot():
    with tempfile.TemporaryDirectory() as directory:
        source_directory = extract_release(Path(directory, "release"))
        surface = collect_surface(source_directory, Path(directory))
        surface |= _read_documented_names(source_directory)
    snapshot = {category: sorted(names) for category, names in sorted(surface.items())}
    SNAPSHOT_FILE.write_text(json.dumps(snapshot, indent=1) + "\n")


if __name__ == "__main__":
    write_snapshot()
