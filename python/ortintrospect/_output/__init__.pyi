from .ci_reports import to_github as to_github, to_junit as to_junit
from .description import (
    attribute_doc as attribute_doc,
    blocked_checks as blocked_checks,
    describe_demands as describe_demands,
    describe_machine as describe_machine,
    has_untried_optionals as has_untried_optionals,
    scan_warnings as scan_warnings,
    supported_releases as supported_releases,
)
from .markup import (
    op_tables as op_tables,
    ops_table as ops_table,
    report_table as report_table,
    table as table,
)
from .python_signature import (
    PythonSignature as PythonSignature,
    are_one_op as are_one_op,
    docstring_of as docstring_of,
    function_names as function_names,
    signature_of as signature_of,
)
from .python_source import render_wrappers as render_wrappers, usage_snippet as usage_snippet
from .reference import render_html as render_html, render_markdown as render_markdown
from .terminal import (
    print_error as print_error,
    print_file as print_file,
    print_heading as print_heading,
    print_json as print_json,
    print_library as print_library,
    print_op as print_op,
    print_ops as print_ops,
    print_report as print_report,
    print_table as print_table,
    print_text as print_text,
    warn as warn,
    with_blank_lines as with_blank_lines,
)
