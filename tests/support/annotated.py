"""Holding what an annotated model declares against what real ORT computes."""

import onnx
import onnxruntime as ort

from support import kernels, scans


def library():
    """Not probed, for one of its shape functions hangs."""
    return scans.scan(kernels.path("shapes.cc"), probe=False)


def run(model, feeds, *libraries):
    """Every value that the main graph declares, by name, as ORT computes it when it is told no shape."""
    bare = onnx.ModelProto.FromString(model.SerializeToString())
    declared = {each.name: each for each in (*model.graph.value_info, *model.graph.output)}
    bare.graph.ClearField("value_info")
    bare.graph.ClearField("output")
    for value in declared.values():
        bare.graph.output.append(value)
        if value.type.HasField("tensor_type"):
            bare.graph.output[-1].type.tensor_type.ClearField("shape")
    return dict(zip(declared, session(bare.SerializeToString(), *libraries).run(None, feeds), strict=True))


def session(model, *libraries, optimised=False):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_reuse = False  # ORT plans that by the shapes that it infers itself.
    for library in libraries:
        options.register_custom_ops_library(str(library))
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def untruths(model, feeds, *libraries):
    """The values whose declared rank, sizes or equal names do not hold in a run. ORT checks the types."""
    arrays, sizes, wrong = {**feeds, **run(model, feeds, *libraries)}, {}, []
    for value in (*model.graph.input, *model.graph.value_info, *model.graph.output):
        if value.name in arrays and value.type.tensor_type.HasField("shape"):
            actual, dims = arrays[value.name].shape, value.type.tensor_type.shape.dim
            said = [
                sizes.setdefault(dim.dim_param, size)
                if dim.dim_param
                else dim.dim_value
                if dim.HasField("dim_value") and dim.dim_value >= 0
                else size
                for dim, size in zip(dims, actual, strict=False)
            ]
            if len(dims) != len(actual) or tuple(said) != actual:
                wrong.append((value.name, onnx.helper.printable_type(value.type), actual))
    return wrong
