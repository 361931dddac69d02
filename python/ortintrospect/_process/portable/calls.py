"""What `_process.system` offers without the native core. For the rest, it raises `UnsupportedError`."""

import os
from collections.abc import Mapping

from ortintrospect._process.host import Channel, Host
from ortintrospect._process.portable.hosts import SubprocessHost
from ortintrospect._process.portable.streams import StreamChannel


def worker_host(variables: Mapping[str, str], preload: object = ()) -> Host:
    return SubprocessHost(variables, None)


def spawn_host(scratch: str) -> Host:
    return SubprocessHost({}, scratch)


def connect(address: str) -> Channel:
    channel = StreamChannel(address)
    channel.end_with_host()
    return channel


def count_processors() -> int:
    return os.cpu_count() or 1


def loaded_libraries(symbol: str) -> list[str]:
    """None that could be scanned."""
    return []
