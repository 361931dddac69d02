from ortintrospect._lint.verify_rules import DOCS_RULES as RULES

__all__ = ["RULES"]
