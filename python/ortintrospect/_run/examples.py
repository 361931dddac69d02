class Example: ...


def find_examples(*a):
    return {}
