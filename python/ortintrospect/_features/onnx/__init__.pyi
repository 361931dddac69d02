from .nodes import make_node as make_node
from .ort_schemas import get_all_operator_schema as get_all_operator_schema
from .registry import registered_in_onnx as registered_in_onnx
from .schema import to_onnx as to_onnx
from .sessions import registered_in_sessions as registered_in_sessions
