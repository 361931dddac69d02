"""What is wrong with a model that could still be read."""

from ortintrospect._model import stamps
from ortintrospect._model.model import Model
from ortintrospect.errors import ModelError


def is_utf8(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def reading_problems(model: Model) -> list[str]:
    return data_problems(model) + metadata_problems(model)


def data_problems(model: Model) -> list[str]:
    return [f"The external data file {f.location} {f.problem}." for f in model.external_data if f.problem]


def metadata_problems(model: Model) -> list[str]:
    found = [f"The metadata entry {k} is not UTF-8." for k, v in model.metadata.items() if not is_utf8(k + v)]
    try:
        stamps.read_stamp(model.metadata)
    except ModelError as error:
        found.append(f"{error.cause} {error.remedy}")
    return found
