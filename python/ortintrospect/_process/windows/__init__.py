"""Processes on Windows, where each is spawned and has a job object."""
