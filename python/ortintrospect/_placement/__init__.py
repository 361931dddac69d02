"""Which execution provider runs each node of a model."""
