from . import installed_runtime as installed_runtime, plugins as plugins
from .arguments import (
    choose_provider as choose_provider,
    describe_node as describe_node,
    to_arrays as to_arrays,
    to_test_values as to_test_values,
)
from .arrays import (
    DTYPES as DTYPES,
    Shape as Shape,
    Style as Style,
    array_from_tensor as array_from_tensor,
    can_feed as can_feed,
    describe_array as describe_array,
    encoded_files as encoded_files,
    first_difference as first_difference,
    make_array as make_array,
    resized as resized,
    tiled as tiled,
    type_of as type_of,
    with_rank as with_rank,
)
from .calls import INFERRED as INFERRED, Call as Call, Declared as Declared, usual_outputs as usual_outputs
from .catalogs import Catalog as Catalog, catalog as catalog, with_builtins as with_builtins
from .client import OrtClient as OrtClient, obstacle as obstacle, require_loadable as require_loadable
from .conversion import to_array as to_array
from .failures import OrtFailure as OrtFailure, tidy as tidy
from .in_caller import (
    SessionOptions as SessionOptions,
    open_session_in_caller as open_session_in_caller,
    register_in_caller as register_in_caller,
)
from .installed_runtime import explain_broken as explain_broken, import_runtime as import_runtime
from .literals import LONGEST as LONGEST, array_code as array_code, literal as literal
from .location import locate as locate
from .models import (
    MadeUp as MadeUp,
    ModelRunner as ModelRunner,
    bound_sizes as bound_sizes,
    cannot_make as cannot_make,
    make_up_inputs as make_up_inputs,
)
from .plugin_registry import register_plugin as register_plugin, unregister_plugins as unregister_plugins
from .plugins import files_in_caller as files_in_caller
from .session_run import Run as Run, run_for_bits as run_for_bits, runner_of as runner_of
from .session_setup import (
    InferenceSession as InferenceSession,
    OrtSessionOptions as OrtSessionOptions,
    new_session as new_session,
    set_options as set_options,
)
from .type_support import require_types_of_library as require_types_of_library
