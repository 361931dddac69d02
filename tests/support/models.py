"""Small models written in ONNX's text syntax, and real ones."""

import zipfile

import onnx
import onnx.parser

from support import real, refusals
from support.cache import cached, refuse_during_collection

OPSETS = {"": 17, "test.ops": 1}


def parse(text, opsets=OPSETS, ir_version=8):
    """Parse a model. `text` is a graph, and after it any functions."""
    imports = ", ".join(f'"{domain}": {version}' for domain, version in opsets.items())
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{imports}]>\n{text}")


def save(folder, model, name="model.onnx", **options):
    """Save `model`, which is a ModelProto or what `parse` takes, and return its path."""
    path = folder / name
    path.write_bytes((parse(model, **options) if isinstance(model, str) else model).SerializeToString())
    return path


def minilm():
    from huggingface_hub import hf_hub_download

    refuse_during_collection("MiniLM")
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def onnx_test_models():
    """The models in the onnx 1.17 wheel: a few for each standard op, and some whole networks."""

    def unpack(folder):
        with zipfile.ZipFile(real.wheel("onnx==1.17.0")) as archive:
            archive.extractall(folder, [name for name in archive.namelist() if name.endswith(".onnx")])

    return sorted(cached("onnx-1.17-models", unpack).rglob("*.onnx"))


def refusal(path, *libraries):
    """Why real ORT does not load the model, or None."""
    return refusals.ask(path, libraries)
