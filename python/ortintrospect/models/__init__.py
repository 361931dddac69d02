"""Model files: reading them without their weights, and changing their metadata."""

from ortintrospect.models.graph import Model
from ortintrospect.models.reading import read_model

__all__ = ["Model", "read_model"]
