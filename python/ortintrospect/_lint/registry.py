"""Every rule's record, by the command that applies it."""

from ortintrospect._lint import (
    check_rules as model_rules,
    common_rules,
    diff_rules as contract_rules,
    docs_rules,
    loading_rules,
    placement_rules,
    run_rules,
    verify_rules as library_rules,
)
from ortintrospect._util import did_you_mean, near
from ortintrospect.errors import InputError
from ortintrospect.findings import Rule

GROUPS: dict[str, tuple[Rule, ...]] = {
    "verify": (*library_rules.RULES, *loading_rules.RULES),
    "verify --run": run_rules.RULES,
    "verify --docs": docs_rules.RULES,
    "diff": contract_rules.RULES,
    "diff of models": contract_rules.MODEL_RULES,
    "check": model_rules.RULES,
    "check --run": model_rules.RUN_RULES,
    "placement": placement_rules.RULES,
    "any command": common_rules.RULES,
}
RULES = {rule.id: rule for rules in GROUPS.values() for rule in rules}


def lookup(name: str) -> Rule:
    if name not in RULES:
        remedy = did_you_mean(near(name, RULES)) or "`ortintrospect rules` lists them."
        raise InputError(f"There is no rule {name}.", remedy)
    return RULES[name]
