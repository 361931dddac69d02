from ortintrospect._lint import check_op as check

__all__ = ["check"]
