"""Runs the aarch64 loader under qemu, as binfmt_misc would. The package asks it about dependencies."""

import os
import subprocess

_run = subprocess.run


def run(command, **options):
    if isinstance(command, list) and str(command[0]).endswith("/ld-linux-aarch64.so.1"):
        # The loader's variables must not reach the loader of qemu itself.
        environment = options["env"]
        theirs = [f"{name}={value}" for name, value in environment.items() if name.startswith("LD_")]
        options["env"] = {name: value for name, value in environment.items() if not name.startswith("LD_")}
        loader = os.environ["QEMU_LD_PREFIX"] + command[0]
        command = [os.environ["QEMU"], "-E", ",".join(theirs), loader, *command[1:]]
    return _run(command, **options)


subprocess.run = run
