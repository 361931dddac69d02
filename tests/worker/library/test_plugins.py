"""Plugin execution providers."""

import pytest

import ortintrospect
from ortintrospect.library import Factory
from support import real, scans
from support.building import build
from support.cli import run_cli


def test_a_plugin_that_publishes_a_domain():
    path = build("entry.cc", "PLUGIN")
    library = scans.scan(path)
    assert library.factories == (Factory("TinyExecutionProvider", "Tiny", "0.3.0", 24, ("test.ops",)),)
    assert str(library["Op0"]) == "test.ops::Op0(float) -> float {gain: float = 1.5}"
    assert (library.entry, library.minimum_runtime.release) == ("CreateEpFactories", "1.24")
    assert (
        "TinyExecutionProvider: vendor Tiny, version 0.3.0, API 24"
        in run_cli("scan", path, "--no-probe").stdout
    )


@pytest.mark.parametrize(
    ("requirement", "name"),
    [
        ("onnxruntime-ep-openvino==1.8.1", "openvino"),
        ("onnxruntime-ep-webgpu==0.4.0", "webgpu"),
        ("onnxruntime-ggml==0.2.0", "ggml"),
    ],
)
def test_real_plugins(requirement, name):
    (library,) = ortintrospect.scan_all(real.unpacked(requirement))
    assert library.factories and not library.ops
    for factory in library.factories:
        assert name in factory.name.lower() and factory.vendor and factory.version
        assert 29 <= factory.api_version <= 32


def test_the_side_tables_give_each_kind_of_result():
    asks = """
        const OrtEpApi* ep = api->GetEpApi();
        OrtMemoryInfo *info, *other;
        api->CreateMemoryInfo_V2("A", OrtMemoryInfoDeviceType_GPU, 77, 3, 5, 0, OrtDeviceAllocator, &info);
        api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &other);
        const OrtMemoryDevice* device = ep->MemoryInfo_GetMemoryDevice(info);
        if (ep->MemoryDevice_GetDeviceType(device) != OrtMemoryInfoDeviceType_GPU) abort();
        if (ep->MemoryDevice_GetVendorId(device) != 77 || ep->MemoryDevice_GetDeviceId(device) != 3) abort();
        if (ep->MemoryDevice_GetMemoryType(device) != OrtDeviceMemoryType_HOST_ACCESSIBLE) abort();
        if (!ep->MemoryDevice_AreEqual(device, device)) abort();
        if (ep->MemoryDevice_AreEqual(device, ep->MemoryInfo_GetMemoryDevice(other))) abort();
        if (ep->SyncStream_GetImpl(NULL) || ep->SyncStream_GetSyncId(NULL)) abort();
        if (!api->GetModelEditorApi()->CreateGraph(NULL)) abort()
    """
    path = build("idle_provider.c", f"FAULT={' '.join(asks.split())}", flags=["-w"])
    library = ortintrospect.scan(path)
    assert library.unanswered_calls == ("CreateGraph", "SyncStream_GetImpl", "SyncStream_GetSyncId")
    assert library.minimum_runtime.release == "1.23"
