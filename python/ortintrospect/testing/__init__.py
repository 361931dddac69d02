"""The pytest plugin and what its fixtures use."""
