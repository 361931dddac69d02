from . import drift as drift
from .drift import contradictions as contradictions, unconfirmed as unconfirmed, undescribed as undescribed
from .file import Docs as Docs, documented as documented, read_docs as read_docs
from .project import docs_file as docs_file, find_table as find_table
from .skeleton import new_skeleton as new_skeleton, write_skeleton as write_skeleton
