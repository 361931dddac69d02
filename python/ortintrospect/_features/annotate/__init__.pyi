from .annotator import annotate_model as annotate_model
from .results import Annotation as Annotation
