"""Every rule's record, by the command that applies it."""

from ortintrospect._check import rules as model_rules
from ortintrospect._diff import rules as contract_rules
from ortintrospect._docs import rules as docs_rules
from ortintrospect._placement import rules as placement_rules
from ortintrospect._report import rules as common_rules
from ortintrospect._run import rules as run_rules
from ortintrospect._util.text import did_you_mean, near
from ortintrospect._verify import loading_rules
from ortintrospect._verify import rules as library_rules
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
