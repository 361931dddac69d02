"""From what a user names (a library, a manifest, a wheel, a folder, a package) to `Library` objects."""

from ortintrospect._scan.scans import resolve, scan, scan_all, scan_each

__all__ = ["resolve", "scan", "scan_all", "scan_each"]
