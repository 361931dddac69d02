"""Which files of a package are libraries that this machine cannot load."""

from ortintrospect._binary.formats import format_of, has_library_name, read_images
from ortintrospect._binary.image import DamagedError, OtherKindError
from ortintrospect._binary.system import header

_DAMAGED: dict[str | None, str] = {"PE": "Windows, damaged", "Mach-O": "macOS or iOS, damaged"}


def foreign_platform(path: str) -> str | None:
    """What a library is built for, or that it is damaged. None for other files and this machine's."""
    if not has_library_name(path):
        return None
    try:
        with open(path, "rb") as file:
            head = file.read(8)
            file.seek(0)
            if header.is_for_this_machine(file):
                return None
            file.seek(0)
            return " and ".join(image.platform for image in read_images(path, file))
    except DamagedError:
        return _DAMAGED.get(format_of(head), "damaged")
    except (OtherKindError, OSError):
        return None
