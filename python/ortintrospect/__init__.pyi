from ._api import (
    check as check,
    diff as diff,
    opcheck as opcheck,
    scan as scan,
    scan_all as scan_all,
    verify as verify,
)
from ._features.annotate import Annotation as Annotation, annotate_model as annotate_model
from ._features.calling import OpFunction as OpFunction, Ops as Ops, load_ops as load_ops
from ._features.export import export as export
from ._features.onnx import (
    get_all_operator_schema as get_all_operator_schema,
    get_all_opkernel_def as get_all_opkernel_def,
    registered_in_onnx as registered_in_onnx,
    registered_in_sessions as registered_in_sessions,
)
from ._features.placement import Placement as Placement, placement as placement
from ._features.stamp import stamp_model as stamp_model
from ._model import Model as Model, read_model as read_model, set_metadata as set_metadata
from ._runtime import Catalog as Catalog, catalog as catalog
from .errors import (
    ArgumentError as ArgumentError,
    BrokenOpError as BrokenOpError,
    CrashError as CrashError,
    EntryPointError as EntryPointError,
    Error as Error,
    InputError as InputError,
    LimitError as LimitError,
    LoadError as LoadError,
    ManifestError as ManifestError,
    MissingDependencyError as MissingDependencyError,
    MissingFileError as MissingFileError,
    MissingRuntimeError as MissingRuntimeError,
    ModelError as ModelError,
    NotALibraryError as NotALibraryError,
    RegistrationError as RegistrationError,
    ResourceError as ResourceError,
    RunError as RunError,
    ShapeInferenceError as ShapeInferenceError,
    SystemTooOldError as SystemTooOldError,
    UndefinedSymbolError as UndefinedSymbolError,
    UnknownOpError as UnknownOpError,
    UnsupportedError as UnsupportedError,
    WorkerError as WorkerError,
    WorkerTimeoutError as WorkerTimeoutError,
)
from .findings import (
    Finding as Finding,
    KernelCoverage as KernelCoverage,
    Report as Report,
    Rule as Rule,
    RunInterrupted as RunInterrupted,
)
from .library import Libraries as Libraries, Library as Library
from .manifest import load_manifest as load_manifest, save_manifest as save_manifest
from .schema import (
    Attribute as Attribute,
    Kernel as Kernel,
    ListedTensor as ListedTensor,
    Op as Op,
    Parameter as Parameter,
    RecordedCall as RecordedCall,
    WorkingCall as WorkingCall,
)
from .values import Tensor as Tensor, TensorType as TensorType

__version__: str
