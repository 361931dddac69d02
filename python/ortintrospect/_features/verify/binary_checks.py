from ortintrospect._features.verify.no_load import NO_LOAD_RULES as RULES

__all__ = ["RULES"]
