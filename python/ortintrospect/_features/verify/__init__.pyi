from . import (
    binary_checks as binary_checks,
    library_checks as library_checks,
    op_checks as op_checks,
    run_report as run_report,
)
from .no_load import read_targets as read_targets, refuse_loading as refuse_loading
from .opcheck import Arguments as Arguments, check_call as check_call
from .verifier import verify_targets as verify_targets
