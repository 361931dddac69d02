"""What `_process.system` offers on Windows. Each child imports this, so the rest is imported on first use."""

from collections.abc import Iterable, Mapping

from ortintrospect._process.host import Channel, Host
from ortintrospect._process.portable.streams import StreamChannel


def worker_host(variables: Mapping[str, str], preload: object = ()) -> Host:
    from ortintrospect._process.windows.hosts import JobHost

    return JobHost(variables, None)


def spawn_host(scratch: str) -> Host:
    from ortintrospect._process.windows.hosts import JobHost

    return JobHost({}, scratch)


def wait_for_any(hosts: Iterable[Host], seconds: float) -> None:
    from ortintrospect._process.portable import hosts as portable

    portable.wait_for_any(hosts, seconds)


def connect(address: str) -> Channel:
    return StreamChannel(address)
