"""Giving a model's copy its own external data.

A model names its data files by relative paths. So a copy in another folder reads whichever files have those
names there, and ONNX Runtime does not notice if they are another model's.
"""

import filecmp
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ortintrospect._model.model import ExternalFile, Model
from ortintrospect._writing import check_target, descriptor_named, new_copy
from ortintrospect.errors import InputError, ModelError


@contextmanager
def data_beside(model: Model, target: str, *, is_edit: bool) -> Iterator[None]:
    """Copy the data files that a model at `target` lacks. They are removed again if the block fails.

    It raises, before anything is written, if some data is missing or another file has its name there.
    """
    needed = _needed_copies(model, target, is_edit)
    check_target(target, is_model=True, is_edit=is_edit)
    with ExitStack() as copies:
        for destination, source in needed.items():
            copies.enter_context(new_copy(source, destination))
        yield


def leads_outside(path: str, model_path: str) -> bool:
    """Whether `path`, with its links followed, is outside the model's folder. Recent ORT refuses that."""
    real = os.path.realpath(path)
    return not any(real.startswith(os.path.join(folder, "")) for folder in _folders(model_path))


def _folders(model_path: str) -> list[str]:
    """List the folders in which a model's data is sought. A symlink, as in a download cache, has two."""
    ends = (os.path.realpath(os.path.dirname(model_path)), os.path.dirname(os.path.realpath(model_path)))
    return list(dict.fromkeys(ends))


def _needed_copies(model: Model, target: str, is_edit: bool) -> dict[str, str]:
    """Map the path of each file that is to be made to its source."""
    files = [*_weight_files(model), *_context_files(model)]
    if not files:
        return {}
    folders = _target_folders(model, target)
    if is_edit:
        folders = [folder for folder in folders if folder not in _folders(model.path)]
    copies: dict[str, tuple[str, str]] = {}  # by real path, for `w` and `./w` are one file
    for file in files:
        if _is_same_file(file.path, target):
            raise InputError(f"{target} holds the weights of {model.name}.", "Write to another file.")
        for folder in folders:
            destination = os.path.join(folder, file.location)
            if obstacle := _obstacle(model, file, target, destination):
                raise InputError(
                    f"{target} would read its weights from {destination}, {obstacle}. Nothing was written.",
                    f"Write the copy into an empty folder, or beside {model.name}.",
                )
            if not os.path.exists(destination):
                _require_inside(model, file)
                copies[os.path.realpath(destination)] = destination, file.path
    return dict(copies.values())


def _weight_files(model: Model) -> Iterator[ExternalFile]:
    for named in model.external_data:
        file = replace(named, path=model.beside_real_file(named.location)) if named.problem else named
        if file.problem:
            raise ModelError(
                f"The external data file {file.location} {file.problem}. Nothing was written.",
                "Put the whole file beside the model.",
            )
        yield file


def _context_files(model: Model) -> Iterator[ExternalFile]:
    """Yield the files that EPContext nodes name, in which a compiled model keeps its weights."""
    for node in model.all_nodes():
        if node.op_type != "EPContext":
            continue
        attributes = {each.name: each for each in node.raw_attributes}
        mode, context = attributes.get("embed_mode"), attributes.get("ep_cache_context")
        if mode and mode.value == 0 and context and isinstance(location := context.value, str):
            file = ExternalFile.in_folder(model.origin.folder, location, 0)
            if not file.problem:
                yield file


def _target_folders(model: Model, target: str) -> list[str]:
    real = os.path.realpath(target)
    is_descriptor = descriptor_named(target) is not None
    if not os.path.isfile(real) and (is_descriptor or os.path.exists(real)):
        raise InputError(
            f"{model.name} has external data, and {target} is no file that it could lie beside."
            " Nothing was written.",
            "Write the copy to a file.",
        )
    folders = [os.path.dirname(real)] if is_descriptor else _folders(target)
    if not all(map(os.path.isdir, folders)):
        raise InputError(f"Cannot write {target}: its folder does not exist.", "Make the folder first.")
    return folders


def _obstacle(model: Model, file: ExternalFile, target: str, destination: str) -> str | None:
    """Say why `destination` cannot hold the file's data, as words that follow its name. None if it can."""
    if os.path.realpath(destination) == os.path.realpath(target):
        return "which is the copy itself"
    if leads_outside(destination, target) and not leads_outside(file.path, model.path):
        return "where a link leads out of the folder"
    if not os.path.lexists(destination) or _is_same_file(file.path, destination):
        return None
    if _has_same_bytes(file.path, destination):
        return None
    return f"which exists and is not the data of {model.name}"


def _require_inside(model: Model, file: ExternalFile) -> None:
    """Refuse a link out of the folder, by which a model could get any private file copied."""
    if leads_outside(file.path, model.path):
        raise ModelError(
            f"The external data file {file.location} is a link that leads outside the model's folder,"
            " so it is not copied. Nothing was written.",
            f"Write the copy beside {model.name}.",
        )


def _is_same_file(one: str, other: str) -> bool:
    return os.path.exists(other := os.path.realpath(other)) and os.path.samefile(one, other)


def _has_same_bytes(one: str, other: str) -> bool:
    filecmp.clear_cache()  # It would trust an earlier answer for files of the same size and time.
    try:
        return filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False
