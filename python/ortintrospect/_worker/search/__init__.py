"""Finding an op's attributes by calling its constructor and shape function. docs/attributes.md says how."""
