from .kernel_runs import CallArguments as CallArguments, check_call as check_call
from .no_load import (
    NO_LOAD_RULES as NO_LOAD_RULES,
    read_targets as read_targets,
    refuse_loading as refuse_loading,
)
from .verifier import (
    ContractCheck as ContractCheck,
    KernelRunOptions as KernelRunOptions,
    verify_targets as verify_targets,
)
