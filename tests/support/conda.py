"""Packages from conda-forge. As a script: conda.py PREFIX [--no-deps | --platform=NAME] SPEC..."""

import asyncio
import os
import subprocess
import sys


def install(prefix, *arguments):
    """Install packages into `prefix`, in a new process: rattler starts threads, and the tests fork."""
    subprocess.run([sys.executable, "-I", __file__, prefix, *arguments], check=True)


async def _install(prefix, *specs):
    import rattler

    if specs[0] == "--no-deps":
        (found,) = await rattler.Gateway().query(["conda-forge"], ["linux-64"], specs[1:], recursive=False)
        records = found[:1]
    elif specs[0].startswith("--platform="):  # another machine's, such as linux-aarch64
        platform = specs[0].partition("=")[2]
        system = [each for each in rattler.VirtualPackage.detect() if "archspec" not in str(each).lower()]
        records = await rattler.solve(
            ["conda-forge"], specs[1:], platforms=[platform, "noarch"], virtual_packages=system
        )
    else:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(*sys.argv[1:]))
    os._exit(0)  # rattler's threads can crash the interpreter's shutdown
