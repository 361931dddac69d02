from . import libraries as libraries, model_changes as model_changes
from .contracts import compare as compare
from .report import DiffReport as DiffReport
