"""The contract of `lint-imports` that import-linter lacks. pyproject.toml names it."""

import importlib

from importlinter import Contract, ContractCheck, output


class ThroughInit(Contract):
    """From outside, a package with an `__init__.pyi` is imported only for what that file lists."""

    def check(self, graph, verbose):
        root = "ortintrospect"
        packages = [name for name in graph.find_descendants(root) if graph.find_children(name)]
        breaches = []
        for package in sorted(packages):
            module = importlib.import_module(package)
            if "__getattr__" not in vars(module):
                continue
            inside = graph.find_descendants(package)
            offered = {f"{package}.{name}" for name in module.__all__}
            for hidden in sorted(inside - offered):
                importers = graph.find_modules_that_directly_import(hidden) - inside - {package}
                breaches += [f"{importer} -> {hidden}" for importer in sorted(importers)]
        return ContractCheck(kept=not breaches, metadata={"breaches": breaches})

    def render_broken_contract(self, check):
        for breach in check.metadata["breaches"]:
            output.print_error(breach)
