"""Processes on Linux."""
