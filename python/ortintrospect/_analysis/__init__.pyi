from . import standard as standard
from .inference import (
    Inferred as Inferred,
    LoadedLibraries as LoadedLibraries,
    Misfit as Misfit,
    MisfitKind as MisfitKind,
    Side as Side,
)
from .shape_functions import (
    SIZE_REFUSED as SIZE_REFUSED,
    ShapeAnswer as ShapeAnswer,
    ShapeFunctions as ShapeFunctions,
    custom_outputs as custom_outputs,
    infer_shapes as infer_shapes,
    leaves_a_type_open as leaves_a_type_open,
    loses_a_type as loses_a_type,
    shape_error as shape_error,
)
from .values import (
    NodeSpec as NodeSpec,
    Values as Values,
    cleaned as cleaned,
    contradict as contradict,
    is_tensor as is_tensor,
    load_tensor as load_tensor,
    merged as merged,
    numbers_in as numbers_in,
    shapes_conflict as shapes_conflict,
    type_names as type_names,
)
from .walk import (
    Scope as Scope,
    Step as Step,
    Visitor as Visitor,
    Walk as Walk,
    dependencies as dependencies,
    function_title as function_title,
    overridable_names as overridable_names,
    producers_first as producers_first,
)
