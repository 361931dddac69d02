from .libraries import compare_contract as compare_contract, diff_libraries as diff_libraries
from .model_changes import diff_models as diff_models
from .options import Comparing as Comparing
from .report import DiffReport as DiffReport
