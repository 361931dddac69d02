"""Model files: reading them without their weights, and changing their metadata."""

from ortintrospect.models.graph import Model
from ortintrospect.models.metadata import ModelWarning, set_metadata
from ortintrospect.models.reading import read_model
from ortintrospect.models.stamping import stamp_model

__all__ = ["Model", "ModelWarning", "read_model", "set_metadata", "stamp_model"]
