"""The library whose kernels have effects outside their process, and things for them to reach."""

import select
import socket

import onnx

from support import kernels

KEY = "KEY-123456"


def library():
    return kernels.path("effects.cc")


def scanned(*names):
    """A scan of these ops, in an environment that has none of the library's variables."""
    return kernels.only(kernels.scanned("effects.cc"), *names)


def save_model(path, node):
    onnx.save(kernels.model(f"(float[2, 3] x) => (float[2, 3] y) {{ y = cases.{node} (x) }}"), path)
    return path


def was_reached(server):
    return bool(select.select([server], [], [], 0)[0])


def listening():
    """A server that never accepts, so that each connection stays in its queue."""
    return socket.create_server(("127.0.0.1", 0), backlog=1024)
