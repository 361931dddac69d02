"""Python packages around op libraries, laid out as an installer or a wheel has them."""

import zipfile


def install(folder, name, version, files):
    """Install a package that fails on import. `files` maps paths within `folder` to the files to copy."""
    module = name.lower().replace("-", "_")
    contents = {path: source.read_bytes() for path, source in files.items()}
    contents[f"{module}/__init__.py"] = b"raise SystemExit('imported')"
    record = "".join(f'"{path}",,{len(content)}\n' for path, content in contents.items())
    info = f"{module}-{version}.dist-info"
    contents[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode()
    contents[f"{info}/RECORD"] = record.encode()
    for path, content in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return folder / next(iter(files))


def wheel(folder, path):
    with zipfile.ZipFile(path, "w") as archive:
        for file in folder.rglob("*"):
            archive.write(file, file.relative_to(folder))
    return path
