"""The libraries that Windows x64 loads."""
