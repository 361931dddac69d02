"""The rules, as `ortintrospect rules --json` lists them."""

import functools
import json

from support.cli import run_cli


@functools.cache
def listed_rules():
    """Each rule's entry, by its id."""
    return {rule["id"]: rule for rule in json.loads(run_cli("rules", "--json").stdout)["rules"]}


def rule_ids(command):
    """The ids of the rules of one command, such as `verify` or `diff of models`."""
    return {name for name, rule in listed_rules().items() if rule["command"] == command}
