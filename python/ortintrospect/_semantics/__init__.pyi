from . import arity as arity, floors as floors, kernels as kernels, needs as needs, releases as releases
from .api_calls import (
    ApiFunction as ApiFunction,
    ApiUse as ApiUse,
    CallNeed as CallNeed,
    RuntimeBug as RuntimeBug,
    bug_behind_crash as bug_behind_crash,
    call_needs as call_needs,
)
from .arity import spread as spread
from .kernels import (
    Types as Types,
    differs_only_in_outputs as differs_only_in_outputs,
    hidden_by as hidden_by,
    kernels_conflict as kernels_conflict,
    serves_version as serves_version,
)
from .messages import (
    BAD_ALLOC as BAD_ALLOC,
    FailureKind as FailureKind,
    OrtError as OrtError,
    RefusedCount as RefusedCount,
    RefusedType as RefusedType,
    cuda_error as cuda_error,
    failure_kind as failure_kind,
    first_warning as first_warning,
    is_status as is_status,
    op_without_kernel as op_without_kernel,
    read_error as read_error,
    read_node_refusal as read_node_refusal,
    read_placement_log as read_placement_log,
    tidy as tidy,
    without_log as without_log,
)
from .node_checks import (
    attribute_values as attribute_values,
    check_values as check_values,
    exact_value as exact_value,
    is_always_required as is_always_required,
    is_required as is_required,
    reads_as as reads_as,
    require_attributes as require_attributes,
    typed_value as typed_value,
    types_of as types_of,
    warn_if_ignored as warn_if_ignored,
    without_trailing_blanks as without_trailing_blanks,
)
from .providers import (
    BRIDGE_ENTRY as BRIDGE_ENTRY,
    CUDA as CUDA,
    ENTRY as ENTRY,
    KNOWN_PROVIDERS as KNOWN_PROVIDERS,
    OPENVINO as OPENVINO,
    PLUGIN_ENTRY as PLUGIN_ENTRY,
    PLUGIN_EXIT as PLUGIN_EXIT,
    Provider as Provider,
    Providers as Providers,
    entry_names as entry_names,
    normalize as normalize,
)
from .releases import (
    LAST_CUSTOM_OPSET as LAST_CUSTOM_OPSET,
    UNBOUNDED as UNBOUNDED,
    ApiQuirks as ApiQuirks,
    opsets_with_op as opsets_with_op,
)
from .vendor_libraries import PROVIDER_LIBRARIES as PROVIDER_LIBRARIES, VendorLibrary as VendorLibrary
