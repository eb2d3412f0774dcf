"""Finds the reasons and environment variables that the source uses, from its syntax trees."""

import ast
import importlib
import inspect
import re
from collections import defaultdict

from tests.support.installation import ROOT
from tonrail import Unavailable

PACKAGES = ("steps", "worker", "workflows", "adapters")
WAITING_OUTCOMES = ("Block", "Hold", "Error")
FINAL_OUTCOMES = ("Reject", "Fail", "Cancel", "Returned")


class ModuleAnalyzer:
    """Resolves expressions in `source`, whose imported globals are `namespace`."""

    def __init__(self, source, namespace):
        self._namespace = namespace
        self._definitions = defaultdict(list)
        self._nodes = list(ast.walk(ast.parse(source)))
        for node in self._nodes:
            match node:
                case (
                    ast.Assign(targets=[ast.Name(name)], value=value)
                    | ast.AnnAssign(target=ast.Name(name), value=value)
                    | ast.NamedExpr(target=ast.Name(name), value=value)
                ):
                    self._definitions[name].append(value)
                case ast.FunctionDef(name):
                    self._definitions[f"{name}()"] += [
                        child.value for child in ast.walk(node) if isinstance(child, ast.Return)
                    ]

    def resolve_values(self, node, visited=frozenset()):
        """Return the values that the expression `node` can have, as far as the module shows."""
        match node:
            case ast.Constant(value):
                return [value]
            case ast.Attribute(owner, name):
                owners = self.resolve_values(owner, visited)
                return [getattr(value, name) for value in owners if hasattr(value, name)]
            case ast.Name(name) if name in self._namespace:
                return [self._namespace[name]]
            case ast.Name(name):
                alternatives = self._definitions[name]
            case ast.Call(ast.Name(name)):
                alternatives = self._definitions[f"{name}()"]
            case ast.IfExp(_, body, orelse):
                alternatives = [body, orelse]
            case ast.BoolOp(_, operands):
                alternatives = operands
            case _:
                return []
        return [
            value
            for alternative in alternatives
            if alternative not in visited
            for value in self.resolve_values(alternative, visited | {alternative})
        ]

    def find_reasons(self, class_names):
        """Return each `reason` with which the module constructs a class in `class_names`."""
        values = []
        for call in self.list_calls():
            for callee in self.resolve_values(call.func):
                if isinstance(callee, type) and callee.__name__ in class_names:
                    parameters = inspect.signature(callee).parameters
                    arguments = dict(zip(parameters, call.args, strict=False))
                    arguments |= {keyword.arg: keyword.value for keyword in call.keywords}
                    if "reason" in arguments:
                        values += self.resolve_values(arguments["reason"])
                    elif "reason" in parameters:
                        values.append(parameters["reason"].default)
        return {str(value) for value in values if isinstance(value, str)}

    def list_calls(self):
        return [node for node in self._nodes if isinstance(node, ast.Call)]


def find_reasons(class_names):
    """Return each `reason` with which any package constructs a class in `class_names`."""
    modules = _import_modules(rf"\b({'|'.join(class_names)})\b")
    return set().union(*(_analyze_module(module).find_reasons(class_names) for module in modules))


def find_blocking_outage_reasons():
    """Return the `reason` of each `Unavailable` class that blocks an operation."""
    return {
        value.reason
        for module in _import_modules(r"Unavailable\b.*\):")
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Unavailable) and value.blocks
    }


def find_environment_variables():
    """Return the variable for each upper-case name passed to a `get` or `require` method."""
    names = set()
    for path in _list_source_files():
        analyzer = ModuleAnalyzer(path.read_text(), {})
        for call in analyzer.list_calls():
            match call:
                case ast.Call(ast.Attribute(attr="get" | "require"), [argument]):
                    names.update(map(str, analyzer.resolve_values(argument)))
    return {
        f"TONRAIL_{name.removeprefix('TONRAIL_').removesuffix('_FILE')}"
        for name in names
        if re.fullmatch("[A-Z][A-Z_]+", name)
    }


def _list_source_files():
    return [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]


def _import_modules(pattern):
    """Import the modules whose source matches `pattern`. Some others act when imported."""
    return [
        importlib.import_module(
            ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        )
        for path in _list_source_files()
        if re.search(pattern, path.read_text())
    ]


def _analyze_module(module):
    return ModuleAnalyzer(inspect.getsource(module), vars(module))
