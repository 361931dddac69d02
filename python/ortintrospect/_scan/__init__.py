"""From what a user names (a library, a manifest, a wheel, a folder, a package) to `Library` objects."""
