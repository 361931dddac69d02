"""The libraries that Linux loads."""
