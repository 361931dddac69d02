from .ort_schemas import (
    get_all_operator_schema as get_all_operator_schema,
    get_all_opkernel_def as get_all_opkernel_def,
)
from .registry import registered_in_onnx as registered_in_onnx
from .schema import make_node as make_node, to_onnx as to_onnx
from .session_hook import registered_in_sessions as registered_in_sessions
