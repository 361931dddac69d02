"""Model files: reading them without their weights, and changing their metadata."""
