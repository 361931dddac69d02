"""From what a user names (a library, a manifest, a wheel, a folder, a package) to `Library` objects."""

from ortintrospect.scanner.scanning import Failure, Libraries, Target, resolve, scan, scan_all, scan_each

__all__ = ["Failure", "Libraries", "Target", "resolve", "scan", "scan_all", "scan_each"]
