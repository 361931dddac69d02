from .file import (
    Docs as Docs,
    contradictions as contradictions,
    documented as documented,
    read_docs as read_docs,
    unconfirmed as unconfirmed,
    undescribed as undescribed,
    with_run_settings as with_run_settings,
)
from .project import docs_file as docs_file, find_table as find_table
from .skeleton import new_skeleton as new_skeleton, write_skeleton as write_skeleton
