"""The plugin execution provider of tests/libraries/provider.cc, which takes nodes and runs them."""

import pytest

from support.building import build
from support.runtime import RELEASE

PROVIDER = "TestExecutionProvider"

needs_plugins = pytest.mark.skipif(RELEASE < 23, reason="Python registers plugins from ONNX Runtime 1.23")
needs_plugin_ops = pytest.mark.skipif(RELEASE < 24, reason="plugins publish ops from ONNX Runtime 1.24")


def plugin(*defines, provider=PROVIDER):
    """The plugin's path. With `provider=None`, the provider takes the name that it is registered under."""
    names = [f'NAME="{provider}"'] if provider else []
    return build("provider.cc", *names, *defines)
