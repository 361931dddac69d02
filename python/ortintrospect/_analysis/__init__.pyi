from .op_shapes import infer_shapes as infer_shapes
from .shape_functions import ShapeAnswer as ShapeAnswer, ShapeFunctions as ShapeFunctions
