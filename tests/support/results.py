"""The two builds of results.cc, with all their ops or only the named ones."""

from support.kernels import only, scanned


def old(*names):
    return only(scanned("results.cc"), *names) if names else scanned("results.cc")


def new(*names):
    return only(scanned("results.cc", "-DNEW"), *names) if names else scanned("results.cc", "-DNEW")
