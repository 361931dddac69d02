"""What only the installed ONNX Runtime can say about a model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ortintrospect._check import rules
from ortintrospect._check.problems import Problem
from ortintrospect._model.builder import unrelated_model
from ortintrospect._model.graph import is_standard_domain
from ortintrospect._model.model import Model
from ortintrospect._model.protobuf import VARINT, field, header, tag
from ortintrospect._ort.client import OrtClient
from ortintrospect._ort.failures import tidy
from ortintrospect._protocol.ort import LoadModel, Refusal, Session
from ortintrospect._semantics.providers import Providers
from ortintrospect.errors import CrashError, WorkerTimeoutError
from ortintrospect.library import Library


class Answer(NamedTuple):
    failure: str | None  # a sentence
    remedy: str | None = None
    providers: Sequence[str] = ()  # those that started


def version_problems(ort: OrtClient, model: Model) -> Iterator[Problem]:
    """ORT tells its limits only by refusing, so it is given an empty model for each version."""
    # In protobuf, a later field replaces or adds to an earlier one.
    trials = {f"IR version {model.ir_version}": header(tag(1, VARINT), model.ir_version)}
    for domain, opset in model.opsets.items():
        if is_standard_domain(domain):
            imported = field(1, domain.encode()) + header(tag(2, VARINT), opset)
            trials[f"opset {opset} of {domain or 'ai.onnx'}"] = field(8, imported)
    for version, more in trials.items():
        if not ort.loads(unrelated_model() + more):
            yield Problem(rules.UNSUPPORTED_VERSION, f"{ort.name} does not support {version}.")


def load(ort: OrtClient, model: Model, libraries: Sequence[Library], providers: Providers) -> Answer:
    session = Session(model.path, providers, list(map(ort.file_of, libraries)), model.format == "ort")
    try:
        result = ort.call(LoadModel(session))
    except CrashError as error:
        return Answer(f"{ort.name} ends with {error.how} while {error.stage}.")
    except WorkerTimeoutError as error:
        return Answer(f"{ort.name} takes over {ort.timeout:g} seconds {error.stage}.", error.remedy)
    if isinstance(result, Refusal):
        return Answer(f"{ort.name} refuses the model: {tidy(result.message)}")
    return Answer(None, providers=result)
