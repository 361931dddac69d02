"""Processes on any system. Without the native core, this is the backend. That of Windows builds on it."""
