"""A report for machines: JSON, JUnit XML and GitHub annotations. `str(report)` is the one for people."""
