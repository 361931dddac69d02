from ortintrospect._lint import check_clashes as clashes, check_library as check

__all__ = ["check", "clashes"]
