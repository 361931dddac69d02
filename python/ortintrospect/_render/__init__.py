"""Ops in other people's formats: schemas for the onnx package, and reference pages in Markdown and HTML."""
