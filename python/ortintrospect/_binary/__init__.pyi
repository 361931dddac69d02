from . import packages as packages, tags as tags, wheels as wheels
from .blocks import BasicBlock as BasicBlock, MachineCode as MachineCode, read_code as read_code
from .demands import (
    LinkedBinary as LinkedBinary,
    demands_of as demands_of,
    flushes_to_zero as flushes_to_zero,
    read_demands as read_demands,
    read_linked as read_linked,
)
from .diagnosis import (
    BUILD_FOR_BASELINE as BUILD_FOR_BASELINE,
    NO_LOAD as NO_LOAD,
    explain_no_entry_point as explain_no_entry_point,
    mangled_entry as mangled_entry,
)
from .formats import (
    has_library_name as has_library_name,
    held_strings as held_strings,
    library_stem as library_stem,
    read_images as read_images,
)
from .image import (
    DamagedError as DamagedError,
    Image as Image,
    UnreadableError as UnreadableError,
)
from .instruction_sets import instruction_set_at as instruction_set_at
from .kinds import (
    HEAD_SIZE as HEAD_SIZE,
    MODEL_SUFFIXES as MODEL_SUFFIXES,
    FileKind as FileKind,
    intended_kind as intended_kind,
    kind_of as kind_of,
)
from .packages import installed_or_newest as installed_or_newest, is_same_name as is_same_name
from .symbols import (
    SourcePlace as SourcePlace,
    demangle as demangle,
    places_at as places_at,
    short_name as short_name,
    source_places as source_places,
)
from .system import (
    exports_of as exports_of,
    foreign_platform as foreign_platform,
    is_candidate as is_candidate,
    is_op_library as is_op_library,
    load_stubs as load_stubs,
    loader as loader,
    require_loadable as require_loadable,
)
