"""What some ops of tests/libraries/results.cc should compute."""

import math

import numpy as np
from onnx.reference.op_run import OpRun


def Everywhere(x):
    return x * 2


def InTheTail(x):
    return x + 1


def ForNegatives(x):
    return x >> 1


def OnlyOnNan(x):
    return np.maximum(x, 0)


def InOneMode(x, mode="nearest"):
    return {"nearest": np.rint, "floor": np.floor}[mode](x)


def OtherShape(x):
    return x.reshape(1, x.size)


def SmallBesideLarge(x):
    return np.array([1e6, x.flat[0]], np.float32)


def Square(x):
    return x * x


class AwayFromDefault(OpRun):
    op_domain = "cases"

    def _run(self, x, alpha=None):
        return (x * np.float32(alpha),)


def SoundOtherOrder(x):
    return np.abs(x).sum()


def SoundCancellingSum(x):
    return (x.astype(np.float64) - x.astype(np.float64).mean()).sum()


def SoundGelu(x):
    if not np.isfinite(x).all():
        raise ValueError("only finite values")
    return x / 2 * np.vectorize(math.erfc, otypes=[float])(-x.astype(np.float64) / math.sqrt(2))


def SoundOtherSentinel(x, most=0):
    return x.reshape(-1)[:most] if most > 0 else x.reshape(-1)
