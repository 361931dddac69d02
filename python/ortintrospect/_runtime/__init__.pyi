from . import installed_runtime as installed_runtime, plugins as plugins, recorded as recorded
from .arrays import (
    LONGEST as LONGEST,
    Shape as Shape,
    SplitRandom as SplitRandom,
    Style as Style,
    array_code as array_code,
    array_from_tensor as array_from_tensor,
    can_feed as can_feed,
    describe_array as describe_array,
    describe_form as describe_form,
    first_difference as first_difference,
    is_numpy_type as is_numpy_type,
    kind_of as kind_of,
    literal as literal,
    make_array as make_array,
    not_finite as not_finite,
    resized as resized,
    tiled as tiled,
    to_array as to_array,
    type_of as type_of,
)
from .calls import (
    INFERRED as INFERRED,
    Declared as Declared,
    OpCall as OpCall,
    choose_provider as choose_provider,
    make_call as make_call,
    require_types_of_library as require_types_of_library,
    to_arrays as to_arrays,
    to_test_values as to_test_values,
    types_for_any as types_for_any,
)
from .catalogs import Catalog as Catalog, catalog as catalog, with_builtins as with_builtins
from .client import OrtClient as OrtClient, obstacle as obstacle, require_loadable as require_loadable
from .failures import CodePlace as CodePlace, OrtFailure as OrtFailure, lines_at as lines_at, locate as locate
from .installed_runtime import import_runtime as import_runtime
from .models import (
    GeneratedInputs as GeneratedInputs,
    ModelRunner as ModelRunner,
    OpenAxes as OpenAxes,
    bound_sizes as bound_sizes,
    cannot_make as cannot_make,
    generate_inputs as generate_inputs,
    independent_axes as independent_axes,
    uneven_shapes as uneven_shapes,
)
from .plugins import files_in_caller as files_in_caller
from .running import (
    Packed as Packed,
    Run as Run,
    as_fed as as_fed,
    can_pack as can_pack,
    run_once as run_once,
    runner_of as runner_of,
    used_in_place as used_in_place,
)
from .sessions import (
    InferenceSession as InferenceSession,
    OrtValue as OrtValue,
    SessionOptions as SessionOptions,
    new_options as new_options,
    open_session as open_session,
    open_session_in_caller as open_session_in_caller,
    plugins_of as plugins_of,
    register_in_caller as register_in_caller,
    register_library as register_library,
    require_started as require_started,
    uses_builtin_cuda as uses_builtin_cuda,
)
