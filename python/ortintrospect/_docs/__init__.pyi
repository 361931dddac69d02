from . import drift as drift
from .applying import documented as documented
from .drift import contradictions as contradictions
from .file import Docs as Docs, read_docs as read_docs
from .project import docs_file as docs_file, find_table as find_table
from .skeleton import new_skeleton as new_skeleton, write_skeleton as write_skeleton
