"""The public functions that join several packages: `scan`, and those that return a `Report`.

A feature is named through its package, so that it is imported only when it is called.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

from ortintrospect import _binary, _fuzz, _lint, _model, limits
from ortintrospect._features import check as _check, diff as _diff, verify as _verify
from ortintrospect._scan import OpChoice, ScanOptions, scan_many, scan_one
from ortintrospect.errors import InputError
from ortintrospect.findings import RunInterrupted
from ortintrospect.values import Tolerance

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ortintrospect._fuzz import InputSources
    from ortintrospect._model import ModelLike
    from ortintrospect._scan import Example, ScanKeywords
    from ortintrospect._semantics import Provider
    from ortintrospect._util import StrPath
    from ortintrospect.findings import Report, Rule
    from ortintrospect.library import Libraries, Library, Target, Targets
    from ortintrospect.schema import Op


def scan(
    target: Target,
    *,
    probe: bool = True,
    examples: Example | Sequence[Example] | None = None,
    entry: str | None = None,
    imports: str | Iterable[str] = (),
    timeout: float | None = None,
    stub_missing: bool = False,
    run: bool = False,
    seed: int = 0,
    memory: int | None = None,
    docs: StrPath | None = None,
    keep_examples: bool = False,
    allow_network: bool = False,
    allow_write: StrPath | Iterable[StrPath] = (),
) -> Library:
    """Scan one library in a worker process. This runs the library's code.

    `target` is a library's path, a manifest, or a wheel, folder or package that holds one library.
    `probe` calls the constructors to find the attributes, helped by `examples`: a mapping of real values,
    or a model. `entry` names another entry point, `imports` Python modules to import first, and
    `stub_missing` replaces missing dependencies with stubs. `timeout` bounds each step, in seconds, and
    `memory` what one call of a constructor may allocate, in MiB.
    `run` also runs the kernels in ONNX Runtime, on inputs made from `seed`, and records what they need.
    `docs` is a docs file, which adds names and descriptions. With `keep_examples`, a manifest of the result
    holds the examples' values.
    Code that runs on made-up values has no network and writes only to a folder of its own, unless
    `allow_network` is set or `allow_write` names folders.
    """
    options = ScanOptions(
        probe=probe,
        examples=examples,
        entry=entry,
        imports=imports,
        timeout=timeout,
        stub_missing=stub_missing,
        memory=memory,
        docs=docs,
        keep_examples=keep_examples,
        allow_network=allow_network,
        allow_write=allow_write,
    )
    library = scan_one(target, options)
    return _fuzz.with_runs(library, options, seed) if run else library


def scan_all(
    *targets: Targets, run: bool = False, seed: int = 0, **options: Unpack[ScanKeywords]
) -> Libraries:
    """Scan every library in the targets, with `scan`'s options.

    A library that fails goes into the result's `failures`. If all fail, the first error is raised.
    """
    how = ScanOptions(**options)
    libraries = scan_many(targets, how)
    return _fuzz.all_with_runs(libraries, how, seed) if run else libraries


def verify(
    lib: Targets,
    against: Targets | None = None,
    runtime: str | None = None,
    *,
    platform: str | list[str] | tuple[str, ...] | None = None,
    op: str | Iterable[str] = (),
    waive: str | Iterable[str] = (),
    baseline: StrPath | Report | None = None,
    strict: bool = False,
    run: bool = False,
    for_: float | None = None,
    reference: StrPath | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    load: bool = True,
    **options: Unpack[ScanKeywords],
) -> Report:
    """Apply the rules to one library or several, and confirm in ONNX Runtime where it is installed.

    `against` is a contract that they must keep, and `runtime`, like "1.17", a release that they must work
    with. `waive` holds `RULE` or `RULE:OP`, and `strict` makes warnings fail. `run` also runs each kernel,
    on inputs made from `seed`. `options` are those of `scan`.

    `for_`, which implies `run`, is how many seconds the search for faults goes on after its usual end. Ctrl-C
    while kernels run raises `RunInterrupted`, which has the report so far.

    `platform`, a wheel's tag like "manylinux_2_28_x86_64", or several, is where they must be able to load.
    By default, a wheel is held to its own tag. A library in an AAR is always held to its folder.

    `op` chooses ops by name or glob, and a leading ! excludes. `baseline` is an earlier report or its JSON
    file, whose findings are accepted.

    `reference`, which implies `run`, is a Python file with what the ops should compute. `rtol` and `atol`
    bound the floats that count as equal, to it and to a contract's results.

    With `load=False` nothing runs: binaries of any platform are read, for their entry point and imports.
    """
    policy, choice = _lint.read_policy(waive, baseline, strict), OpChoice(op)
    tolerance = Tolerance(rtol, atol)
    platforms = () if platform is None else _binary.tags.parse(platform)
    if load:
        contract, how = None, ScanOptions(**options)
        if against is not None:
            compare = partial(_diff.compare_contract, how=_diff.Comparing(tolerance=tolerance, seed=seed))
            contract = _verify.ContractCheck(against, compare)
        running = None
        if run or reference is not None or for_ is not None:
            running = _verify.KernelRunOptions(seed, tolerance, reference, _seconds_to_search(for_))
        report = _verify.verify_targets(lib, contract, runtime, how, running, choice, platforms)
        rules = _verify_rules(
            runtime is not None, running is not None, how.docs is not None, against is not None
        )
        rules += _lint.run_rules.REFERENCE_RULES if reference is not None else ()
    else:
        _verify.refuse_loading(
            {
                "against": against,
                "runtime": runtime,
                "run": run,
                "for_": for_,
                "reference": reference,
                "op": choice.patterns,
                **options,
            }
        )
        report = _verify.read_targets(lib, ScanOptions(**options).entry, platforms)
        rules = list(_verify.NO_LOAD_RULES)
    report = policy.apply(_lint.with_scope(report, "verify", rules))
    if report.was_interrupted:
        raise RunInterrupted(report)
    return report


def _seconds_to_search(given: object) -> float:
    if given is None:
        return 0
    if (
        isinstance(given, bool)
        or not isinstance(given, int | float)
        or not 0 < given <= limits.FURTHER_SECONDS
    ):
        remedy = (
            f"Give --for (for_=) a number of seconds above 0 and up to {limits.FURTHER_SECONDS:,}, like 60."
        )
        raise InputError(f"The search cannot go on for {given!r:.40} seconds.", remedy)
    return given


def _verify_rules(has_runtime: bool, runs: bool, has_docs: bool, has_contract: bool) -> list[Rule]:
    """List the rules that `verify` applies with these options."""
    rules = _lint.verify_rules
    return [
        *(rule for rule in rules.RULES if has_runtime or rule not in rules.RUNTIME_RULES),
        *_lint.machine_rules.RULES,
        *(_lint.run_rules.RULES if runs else ()),
        *(rules.DOCS_RULES if has_docs else ()),
        *(_lint.diff_rules.RULES if has_contract else ()),
    ]


def opcheck(
    lib: Target,
    op: str | Op,
    /,
    *inputs: object,
    _outputs: int | Sequence[object] | None = None,
    _provider: str | None = None,
    _opset: int | None = None,
    _waive: str | Iterable[str] = (),
    _baseline: StrPath | Report | None = None,
    _strict: bool = False,
    _reference: Callable[..., object] | None = None,
    _rtol: float | None = None,
    _atol: float | None = None,
    _seed: int = 0,
    _timeout: float | None = None,
    _allow_network: bool = False,
    _allow_write: StrPath | Iterable[StrPath] = (),
    **attributes: object,
) -> Report:
    """Run one call of an op in ONNX Runtime, and variations of it, and report the kernel's faults.

    A proven fault is an error, whether the call or a variation shows it. The keywords that are not the
    op's attributes start with an underscore. To choose how the library is loaded, give the result of `scan`.
    `_reference` is a function or an `OpRun` class that computes the op, to within `_rtol` and `_atol`.
    The variations are confined, as far as `_allow_network` and `_allow_write` do not lift that.
    """
    from ortintrospect.schema import Op  # A scan imports the data model while its worker starts.

    policy = _lint.read_policy(_waive, _baseline, _strict)
    library = scan_one(
        lib, ScanOptions(timeout=_timeout, allow_network=_allow_network, allow_write=_allow_write)
    )
    found = library[op.qualified_name if isinstance(op, Op) else op]
    given = _verify.CallArguments(inputs, attributes, _outputs, _provider, _opset)
    report = _verify.check_call(library, found, given, _timeout, _seed, _reference, Tolerance(_rtol, _atol))
    report = replace(report, scope=report.scope._replace(is_sample=True))
    rules = _lint.run_rules.RULES + (_lint.run_rules.REFERENCE_RULES if _reference is not None else ())
    return policy.apply(_lint.with_scope(report, "opcheck", rules))


def diff(
    old: Targets | ModelLike,
    new: Targets | ModelLike,
    *,
    model: ModelLike | None = None,
    inputs: InputSources | None = None,
    dims: Mapping[str, int] | None = None,
    static: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    waive: str | Iterable[str] = (),
    baseline: StrPath | Report | None = None,
    strict: bool = False,
    **options: Unpack[ScanKeywords],
) -> Report:
    """Compare libraries or manifests. A break is an error, an addition is a note, and unknown is neither.

    Unless `static` is set, both sides run the same calls, made from `seed`, and their results are compared.
    `rtol` and `atol` bound the floats that count as equal.

    `model`, a path, bytes or an `onnx.ModelProto`, keeps only the changes that may affect that model.
    It is run with each side, on `inputs` and with `dims` as in `check`.
    Of two models, given as to `check`, it compares the metadata, inputs, outputs, opsets and op counts.
    `waive`, `baseline` and `strict` are those of `verify`, and `options` those of `scan`.
    """
    policy, how = _lint.read_policy(waive, baseline, strict), ScanOptions(**options)
    if (inputs or dims) and model is None:
        raise InputError("--input and --dim are for running a model.", "Give that model with --model.")
    if (inputs or dims) and static:
        raise InputError("A static diff does not run the model.", "Leave out --static, or --input and --dim.")
    if _model.is_model(old) or _model.is_model(new):
        report = _diff.diff_models(old, new, model)
        return policy.apply(_lint.with_scope(report, "diff", _lint.diff_rules.MODEL_RULES))
    comparing = _diff.Comparing(static, Tolerance(rtol, atol), seed, inputs or (), dims)
    report = _diff.diff_libraries(cast("Targets", old), cast("Targets", new), model, how, comparing)
    return policy.apply(_lint.with_scope(report, "diff", _lint.diff_rules.RULES))


def check(
    model: ModelLike,
    libraries: Targets = (),
    *,
    static: bool = False,
    runtime: str | None = None,
    providers: Provider | Iterable[Provider] | None = None,
    waive: str | Iterable[str] = (),
    baseline: StrPath | Report | None = None,
    strict: bool = False,
    entry: str | None = None,
    imports: str | Iterable[str] = (),
    timeout: float | None = None,
    stub_missing: bool = False,
    run: bool = False,
    inputs: InputSources | None = None,
    dims: Mapping[str, int] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    docs: StrPath | None = None,
    allow_network: bool = False,
    allow_write: StrPath | Iterable[StrPath] = (),
) -> Report:
    """List every reason why a model would not load with these libraries, and what would go unnoticed.

    `model` is a path, bytes or an `onnx.ModelProto`. Unless `static` is set, the installed ONNX Runtime then
    loads it in a worker, and has the last word. `providers` are those of the intended session; by default,
    any of the installed build. `entry`, `imports`, `timeout`, `stub_missing` and `docs` are `scan`'s.
    `waive`, `baseline` and `strict` are those of `verify`.

    `runtime`, like "1.20", is a release to judge for, which need not be installed. The report's
    `oldest_runtime` is the oldest that the model needs.

    `run` also runs the model. It compares the optimised graph with the plain one, and the first provider
    with the CPU, to within `rtol` and `atol`. `inputs` maps some or all of the model's inputs to arrays,
    files, texts or bytes, or is an `.npz` file or ONNX's test data. The others are made up from `seed`, with
    the sizes that `dims` gives to named dimensions. The check is then confined, with `scan`'s `allow_network`
    and `allow_write`. Each of `inputs`, `dims`, `rtol` and `atol` implies `run`.
    """
    policy = _lint.read_policy(waive, baseline, strict)
    options = ScanOptions(
        entry=entry,
        imports=imports,
        timeout=timeout,
        stub_missing=stub_missing,
        docs=docs,
        allow_network=allow_network,
        allow_write=allow_write,
    )
    tolerance, running = Tolerance(rtol, atol), None
    if run or inputs or dims or tolerance != Tolerance():
        running = _check.ModelRunOptions(inputs or (), dims, seed, tolerance)
    report = _check.check_model(
        model, libraries, providers, options, static=static, running=running, runtime=runtime
    )
    rules = _lint.check_rules.RULES + (_lint.check_rules.RUN_RULES if running else ())
    rules += (_lint.check_rules.PROVIDER_FAILS,) if providers else ()
    return policy.apply(_lint.with_scope(report, "check", rules))
