"""What our rules say of a case on one release, and where that release answered otherwise."""

import itertools
from functools import cached_property

import ortintrospect
from history.generating import UNRELATED, Use
from ortintrospect._analysis import LoadedLibraries
from ortintrospect._features.check.inspection import GraphInspection
from ortintrospect._features.check.libraries import library_problems
from ortintrospect._features.check.op_code import OpCode
from ortintrospect._model import on_disk
from ortintrospect._process import Confinement
from ortintrospect._runtime import Catalog
from ortintrospect._semantics import arity, kernels, needs, releases
from ortintrospect._util import element_name
from ortintrospect.schema import CPU

FIRST_CHECKED = 17  # the oldest release beside which the package runs


class Prediction:
    def __init__(self, case):
        self.case, self.path = case, str(case.library())
        self.library = ortintrospect.scan(self.path)
        (self.op,) = self.library.ops

    @cached_property
    def uses_by_kernel(self):
        """For each kernel that a node can reach, nodes with all its values and their types declared."""
        found = []
        for kernel in kernels.usable(self.op):
            sides = (
                arity.spread(kernel.inputs, self.op.inputs),
                arity.spread(kernel.outputs, self.op.outputs),
            )
            found.append([_filled(sides, filler, self.op) for filler in ("float", "double", "int64")])
        return found

    @cached_property
    def own_uses(self):
        return list({repr(use): use for uses in self.uses_by_kernel for use in uses}.values())

    @cached_property
    def models(self):
        return [UNRELATED, *(use.model() for use in (*self.own_uses, *self.case.uses))]

    def disagreements(self, answers):
        """Each release on which we are wrong, and how. `answers` holds ORT's for the case, by release."""
        found = list(self._against_minimum(answers))
        checked = [release for release in answers if release >= FIRST_CHECKED]
        # A shape function sees its release only in the API's quirks. Releases with the same share a worker.
        for _, group in itertools.groupby(checked, releases.api_quirks):
            alike = list(group)
            with _loaded_as(alike[0]) as loaded:
                found += [
                    (each, text) for each in alike for text in self._compare(each, answers[each], loaded)
                ]
        return found

    def against_check(self, release, answers):
        """Where `check --static` differs from the answers of one release."""
        with _loaded_as(release) as loaded:
            return list(self._compare(release, answers, loaded))

    def _check(self, release, loaded):
        """For each model, the errors and the output types that `check --static` finds beside that release."""
        catalog = Catalog((self.library,), (), f"1.{release}.0", "not needed")
        # These constructors accept any node, so only a shape function is worth a worker.
        code = OpCode(catalog, loaded) if self.op.has_shape_function else None
        return [_check_model(model, catalog, code) for model in self.models]

    def _compare(self, release, answers, loaded):
        uses = ["an unrelated model", *self.own_uses, *self.case.uses]
        for use, answer, (errors, types) in zip(uses, answers, self._check(release, loaded), strict=True):
            loads = isinstance(answer, list)
            if loads == bool(errors):
                yield f"{use}: check says {errors or 'ok'}, and ORT {answer}"
            elif loads and any(
                ours not in (theirs, None) for ours, theirs in zip(types, answer, strict=False)
            ):
                yield f"{use}: check infers {types}, and ORT {answer}"

    def _against_minimum(self, answers):
        """From the oldest release on, all must load that loads in the newest. Just before it, not all."""
        newest = answers[max(answers)][: 1 + len(self.own_uses)]
        if not any(isinstance(answer, list) for answer in newest[1:]):
            return
        need = needs.of_library(self.library)
        # A need may be that of a kernel which loads in no release. Then no release can show it.
        loading = [use for use, now in zip(self.own_uses, newest[1:], strict=True) if isinstance(now, list)]
        is_exact = all(any(use in loading for use in uses) for uses in self.uses_by_kernel)
        # Whether a shape function steers nodes to an overload's untyped output is not known from signatures.
        if need.release == releases.SHAPE_FUNCTION_SETS_TYPES:
            is_exact &= not any("any" in kernel.outputs for kernel in self.op.kernels[1:])
        for release, given in answers.items():
            pairs = zip(given, newest, strict=False)
            lost = [then for then, now in pairs if isinstance(now, list) and not isinstance(then, list)]
            if lost and release >= need.release:
                yield release, f"it is said to need 1.{need.release}, but: {lost[0]}"
            if is_exact and not lost and release == need.release - 1 >= releases.OLDEST:
                yield release, f"it works, but is said not to: {need.reason}"


def _loaded_as(release):
    return LoadedLibraries(release, None, Confinement.NONE)


def _filled(sides, filler, op):
    kinds = ([element_name(kind).replace("any", filler) for kind in side] for side in sides)
    return Use(*kinds, op.since_version)


class _TypeNoter(GraphInspection):
    output_types = ()

    def visit_node(self, step):
        if step.inferred:
            self.output_types += tuple(each.type for each in step.output_types if each)
        super().visit_node(step)


def _check_model(content, catalog, code):
    with on_disk(content) as model:
        inspection = _TypeNoter(model, catalog, [CPU], code)
        inspection.walk()
        for problem in library_problems(
            model, catalog.libraries, catalog.runtime_version, (), is_installed=True
        ):
            inspection.problems.add(problem)
    found = inspection.problems.findings("", with_doubts=False)
    return [each.message for each in found if each.severity == "error"], inspection.output_types
