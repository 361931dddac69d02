"""Ops for people: one description, and its layout for the terminal, Markdown and HTML."""
