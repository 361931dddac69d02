from .shape_functions import (
    SIZE_REFUSED as SIZE_REFUSED,
    ShapeAnswer as ShapeAnswer,
    ShapeFunctions as ShapeFunctions,
    custom_outputs as custom_outputs,
    infer_shapes as infer_shapes,
    loses_a_type as loses_a_type,
    outputs_set as outputs_set,
    shape_error as shape_error,
    size_variables as size_variables,
    with_sizes as with_sizes,
)
from .values import Dimension as Dimension, cleaned as cleaned, shapes_conflict as shapes_conflict
