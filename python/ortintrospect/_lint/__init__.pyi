from . import (
    check_rules as check_rules,
    diff_rules as diff_rules,
    machine_rules as machine_rules,
    run_rules as run_rules,
    verify_rules as verify_rules,
)
from .baselines import read_baseline as read_baseline
from .collector import Collector as Collector
from .policy import Policy as Policy, read_policy as read_policy
from .problems import (
    Problem as Problem,
    Problems as Problems,
    describe_types as describe_types,
    list_names as list_names,
    misfit_problem as misfit_problem,
    type_not_taken as type_not_taken,
)
from .providers import (
    plugins_of_provider as plugins_of_provider,
    start_alone as start_alone,
    start_for_libraries as start_for_libraries,
)
from .registry import (
    GROUPS as GROUPS,
    broken_runtime as broken_runtime,
    lookup as lookup,
    overlapping_runtimes as overlapping_runtimes,
    with_scope as with_scope,
)
from .static_checks import (
    check_clashes as check_clashes,
    check_library as check_library,
    check_op as check_op,
    is_runtime_library as is_runtime_library,
    links_runtime as links_runtime,
)
from .unknown_ops import (
    UnknownOps as UnknownOps,
    foreign_export as foreign_export,
    foreign_runners as foreign_runners,
)
from .waivers import (
    Settings as Settings,
    apply_waivers as apply_waivers,
    parse_waivers as parse_waivers,
    read_settings as read_settings,
)
