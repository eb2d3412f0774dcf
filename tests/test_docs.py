"""The manual's examples run, and its reference is complete."""

import re
import subprocess
import tomllib
from typing import get_args

import pytest
import yaml
from pydantic import BaseModel
from typer.main import get_command

from tests.release.upgrade_steps import COMMANDS_BY_STEP
from tests.support import source_analysis
from tests.support.doc_examples import find_code_block, list_code_blocks
from tests.support.driver import SandboxDriver, generate_address, generate_name
from tests.support.installation import ROOT, build_shell_environment
from tonrail.cli import app
from worker import plugins
from worker.container import Container
from worker.runtime.celery_config import QUEUES
from workflows.chain.transfers import ATTEMPT_TRANSITIONS
from workflows.configuration import Condition, Configuration, Workflow
from workflows.defaults import build_default_workflows

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
RUNBOOK_HEADINGS = set(
    re.findall(r"^### (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
)


def list_examples(page, language):
    return [text for kind, text in list_code_blocks(ROOT / page) if kind == language]


def list_anchors(page):
    """Return the anchor that GitHub generates for each heading of `page`."""
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def find_undocumented_names(names, page):
    assert names
    text = (ROOT / page).read_text()
    return sorted(name for name in names if f"`{name}`" not in text)


def iter_setting_names(model, prefix=""):
    for name, field in model.model_fields.items():
        annotation, key_path = field.annotation, prefix + (field.alias or name)
        placeholders = {"currencies": "CODE", "workflows": "KIND", "venues": "NAME"}
        if placeholder := placeholders.get(key_path):
            annotation, key_path = get_args(annotation)[1], f"{key_path}.{placeholder}"
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            yield from iter_setting_names(annotation, f"{key_path}.")
        else:
            yield key_path


def test_the_upgrade_test_runs_the_commands_of_the_changelogs_steps():
    section = (ROOT / "CHANGELOG.md").read_text().split("### Upgrading\n")[1].split("\n#")[0]
    steps = re.findall(r"^(\d+)\. (.+(?:\n .+)*)", section, re.MULTILINE)
    commands = {int(number): re.findall(r"`tonrail ([^`]+)`", text) for number, text in steps}

    assert commands == {number: COMMANDS_BY_STEP.get(number, []) for number in range(1, 8)}


def test_every_setting_variable_and_queue_is_in_the_reference():
    variables = source_analysis.find_environment_variables()
    names = [*iter_setting_names(Configuration), *Condition.model_fields, *variables]

    assert {"TONRAIL_DATABASE_URL", "TONRAIL_WALLET_MNEMONIC"} <= variables
    assert find_undocumented_names(names, "docs/configuration.md") == []
    assert find_undocumented_names(QUEUES, "docs/architecture.md") == []


def test_every_step_and_parameter_is_in_the_reference():
    handlers = plugins.load_plugins([], ROOT).handlers
    parameters = [name for handler in handlers.values() for name in handler.parameters.model_fields]

    assert find_undocumented_names([*handlers, *parameters], "docs/steps.md") == []


def test_every_reason_is_in_the_reference_and_each_block_or_hold_has_a_runbook_section():
    waiting_reasons = source_analysis.find_reasons(source_analysis.WAITING_OUTCOMES)
    waiting_reasons |= source_analysis.find_blocking_outage_reasons()
    waiting_reasons.add("rules_not_adopted")  # Set in SQL, by `apply_adopted_plans`.
    final_reasons = source_analysis.find_reasons(source_analysis.FINAL_OUTCOMES)

    assert find_undocumented_names(waiting_reasons | final_reasons, "docs/steps.md") == []
    assert waiting_reasons == {heading for heading in RUNBOOK_HEADINGS if heading.islower()}


def test_reasons_are_found_through_constants_variables_and_function_results():
    source = """
from tonrail import Block, Hold, Unavailable
CONSTANT = "constant"
def get_reason():
    return "result"
def build_outcomes(flag):
    outcome_class, variable = None, None
    outcome_class = Block if flag else Hold
    variable = "first" if flag else "second"
    return Block(CONSTANT), Hold(reason=variable), Block(Unavailable.reason), outcome_class(
        get_reason(), "detail"
    )
"""
    namespace = {}
    exec(source, namespace)

    reasons = source_analysis.ModuleAnalyzer(source, namespace).find_reasons(("Block", "Hold"))

    assert reasons == {"constant", "first", "second", "service_unavailable", "result"}


def test_every_alert_has_a_runbook_section():
    groups = yaml.safe_load((ROOT / "monitoring/alerts.yml").read_text())["groups"]
    alerts = {rule["alert"] for group in groups for rule in group["rules"]}

    assert alerts == {heading for heading in RUNBOOK_HEADINGS if heading.startswith("Tonrail")}


def test_the_manual_shows_exactly_the_commands_that_exist():
    manual = "\n".join(page.read_text() for page in PAGES)
    code = "\n".join(re.findall(r"^```.*?^```|`[^`]+`", manual, re.DOTALL | re.MULTILINE))
    documented = set(re.findall(r"(?:`|^|\$ )tonrail ([a-z][\w-]+)", code, re.MULTILINE))

    assert documented == set(get_command(app).commands)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_linked_file_and_heading_exists(page):
    broken_links = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append((path, anchor))

    assert broken_links == []


def test_the_index_links_to_every_page():
    linked_names = set(re.findall(r"\]\(([\w-]+\.md)\)", (ROOT / "docs/README.md").read_text()))

    assert linked_names == {page.name for page in ROOT.glob("docs/*.md")} - {"README.md"}


def test_the_attempt_diagram_shows_exactly_the_real_transitions():
    diagram = find_code_block("architecture.md", "signed --> sent")
    expected = {
        (source, target) for source, targets in ATTEMPT_TRANSITIONS.items() for target in targets
    }

    assert set(re.findall(r"(\w+) --> (\w+)", diagram)) == expected


@pytest.mark.parametrize(
    "text", list_examples("README.md", "toml") + list_examples("docs/configuration.md", "toml")
)
def test_the_configuration_examples_load(tmp_path, text):
    path = tmp_path / "tonrail.toml"
    path.write_text(f'network = "mainnet"\nwallet.address = "0:{"1" * 64}"\n{text}')

    configuration = Container({"TONRAIL_CONFIG": str(path)}).configuration

    assert configuration.workflows or configuration.jettons


def test_the_documented_default_withdrawal_equals_the_real_default():
    documented = tomllib.loads(find_code_block("configuration.md", "[workflows.withdrawal]"))
    expected = build_default_workflows(["TON", "USDT"])["withdrawal"]

    assert Workflow.model_validate(documented["workflows"]["withdrawal"]) == expected


def test_the_readme_withdrawal_is_the_default_with_a_limit_added():
    (example,) = list_examples("README.md", "toml")
    steps = tomllib.loads(example)["workflows"]["withdrawal"]["steps"]
    other_steps = [step for step in steps if step["use"] != "limit.check"]
    expected = build_default_workflows(["TON", "USDT"])["withdrawal"]

    assert Workflow.model_validate({"steps": other_steps}) == expected


@pytest.fixture(scope="module")
def example_driver(start_module_sandbox, tmp_path_factory):
    """A driver for a sandbox with the plug-ins and workflows of README.md and docs/plugins.md."""
    pages, directory = ("README.md", "docs/plugins.md"), tmp_path_factory.mktemp("plugins")
    module_names = ["readme_steps", "custom_steps", "refunds"]
    sources = [text for page in pages for text in list_examples(page, "python")]
    # tests/steps/test_plugin_recipes.py runs the others.
    sources = [text for text in sources if not re.match(r"# (vouchers|(test_)?fraud)\.py", text)]
    for name, source in zip(module_names, sources, strict=True):
        (directory / f"{name}.py").write_text(source)
    workflows = {}
    for page in pages:
        for text in list_examples(page, "toml"):
            workflows |= {} if "fraud" in text else tomllib.loads(text)["workflows"]
    steps = [{"use": "comment.require"}, *workflows["withdrawal"]["steps"]]
    workflows["commented"] = {"request": "withdrawal", "steps": steps}
    configuration = {"plugins": module_names, "workflows": workflows}
    sandbox = start_module_sandbox(directory, configuration=configuration, api=True)
    with SandboxDriver(sandbox) as driver:
        yield driver


def test_the_readme_commands_pay_a_withdrawal(example_driver):
    script = list_examples("README.md", "bash")[0].replace("sandbox/env", "./env")

    output = subprocess.check_output(
        ["bash", "-e", "-c", script.replace("./run", "tonrail")],
        cwd=example_driver.sandbox.configuration_file.parent,
        env=build_shell_environment(),
        text=True,
    )

    (withdrawal,) = example_driver.client.get_by_keys(["order-1"]).values()
    assert withdrawal.status == "completed"
    assert withdrawal.transaction_hash in output
    assert example_driver.get_chain_balance(withdrawal.request["address"], "USDT") == 25


def test_the_tutorial_credits_a_deposit_and_pays_one_withdrawal(example_driver):
    script = "".join(["set -a; . ./env; set +a\n", *list_examples("docs/tutorial.md", "bash")])

    subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=example_driver.sandbox.configuration_file.parent,
        env=build_shell_environment(),
        check=True,
        timeout=180,
    )

    (withdrawal,) = example_driver.client.get_by_keys(["alice-1"]).values()
    assert example_driver.get_chain_balance(withdrawal.request["address"], "USDT") == 25
    assert example_driver.get_available_balance("alice", "USDT") == 74.5


def test_the_readme_step_rejects_a_withdrawal_without_a_comment(example_driver):
    request = {"account": "ann", "currency": "TON", "amount": "1", "address": generate_address()}

    operation = example_driver.client.submit("commented", request, key=generate_name())

    example_driver.wait_for_status(operation, "rejected", "comment_missing")


@pytest.mark.parametrize(
    ("kind", "fields"), [("transfer", {"customer": "guest-1"}), ("refund", {"order_number": 1})]
)
def test_the_plugin_examples_hold_a_transfer_until_it_is_approved(example_driver, kind, fields):
    account = generate_name()
    request = {"account": "treasury", "to_account": account, "currency": "TON", "amount": "101"}
    operation = example_driver.client.submit(kind, request | fields, key=generate_name())

    held = example_driver.wait_for_status(operation, "held")
    example_driver.operator.approve(held.id, held.hold_id, "fine")

    example_driver.wait_for_status(operation)
    assert example_driver.get_available_balance(account) == 101
