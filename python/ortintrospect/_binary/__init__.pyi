from . import packages as packages, wheels as wheels
from .diagnosis import explain_exports as explain_exports, mangled_entry as mangled_entry
from .foreign import foreign_platform as foreign_platform
from .formats import format_of as format_of, has_library_name as has_library_name, read_images as read_images
from .image import DamagedError as DamagedError, Image as Image, UnreadableError as UnreadableError
from .installed_release import installed_or_newest as installed_or_newest
from .kinds import (
    HEAD_SIZE as HEAD_SIZE,
    MODEL_SUFFIXES as MODEL_SUFFIXES,
    FileKind as FileKind,
    intended_kind as intended_kind,
    kind_of as kind_of,
)
from .op_strings import held_strings as held_strings
from .other_files import NO_LOAD as NO_LOAD
from .packages import is_same_name as is_same_name
from .place import SourcePlace as SourcePlace
from .system import (
    contents as contents,
    definers as definers,
    failures as failures,
    header as header,
    names as names,
    preloads as preloads,
    stubs as stubs,
    symbols as symbols,
)
from .wheels import noun_for as noun_for, unpack as unpack
