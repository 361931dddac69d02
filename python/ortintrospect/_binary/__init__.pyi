from . import packages as packages, wheels as wheels
from .blocks import BasicBlock as BasicBlock, MachineCode as MachineCode, read_code as read_code
from .diagnosis import (
    NO_LOAD as NO_LOAD,
    explain_no_entry_point as explain_no_entry_point,
    mangled_entry as mangled_entry,
)
from .formats import (
    has_library_name as has_library_name,
    held_strings as held_strings,
    read_images as read_images,
)
from .image import (
    DamagedError as DamagedError,
    Image as Image,
    UnreadableError as UnreadableError,
)
from .kinds import (
    HEAD_SIZE as HEAD_SIZE,
    MODEL_SUFFIXES as MODEL_SUFFIXES,
    FileKind as FileKind,
    intended_kind as intended_kind,
    kind_of as kind_of,
)
from .packages import installed_or_newest as installed_or_newest, is_same_name as is_same_name
from .symbols import SourcePlace as SourcePlace, places_at as places_at, source_places as source_places
from .system import (
    exports_of as exports_of,
    foreign_platform as foreign_platform,
    is_candidate as is_candidate,
    is_op_library as is_op_library,
    load_stubs as load_stubs,
    loader as loader,
    require_loadable as require_loadable,
)
