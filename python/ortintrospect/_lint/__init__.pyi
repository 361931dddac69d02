from . import (
    check_rules as check_rules,
    diff_rules as diff_rules,
    docs_rules as docs_rules,
    loading_rules as loading_rules,
    placement_rules as placement_rules,
    run_rules as run_rules,
    verify_rules as verify_rules,
)
from .collector import Collector as Collector
from .common_rules import broken_runtime as broken_runtime, overlapping_runtimes as overlapping_runtimes
from .problems import Problem as Problem, Problems as Problems
from .registry import GROUPS as GROUPS, lookup as lookup
from .settings import Settings as Settings, parse_waivers as parse_waivers, read_settings as read_settings
from .static_checks import (
    check_clashes as check_clashes,
    check_library as check_library,
    check_op as check_op,
    is_runtime_library as is_runtime_library,
    links_runtime as links_runtime,
)
from .waivers import Waiver as Waiver, apply_waivers as apply_waivers
