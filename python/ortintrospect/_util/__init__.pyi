from . import elements as elements, privacy as privacy
from .dtypes import (
    NUMPY_DTYPES as NUMPY_DTYPES,
    dtype_of as dtype_of,
    has_dtype as has_dtype,
    in_native_order as in_native_order,
    pack_elements as pack_elements,
    refuse_masked as refuse_masked,
    unpack_elements as unpack_elements,
)
from .elements import (
    ANY as ANY,
    C_NAMES as C_NAMES,
    element_name as element_name,
    is_float as is_float,
    type_string as type_string,
)
from .errors import (
    Error as Error,
    InputError as InputError,
    LimitError as LimitError,
    MissingFileError as MissingFileError,
    UnknownOpError as UnknownOpError,
)
from .files import (
    Protected as Protected,
    StrPath as StrPath,
    file_calls as file_calls,
    protect as protect,
    protected_as_input as protected_as_input,
    protecting_inputs as protecting_inputs,
    read_text as read_text,
    reading as reading,
    remove_quietly as remove_quietly,
)
from .frozen import FrozenMap as FrozenMap, Named as Named
from .loading import (
    Blocked as Blocked,
    BlockedError as BlockedError,
    Permissions as Permissions,
    Source as Source,
    to_permissions as to_permissions,
)
from .parsing import (
    KeyPath as KeyPath,
    Toml as Toml,
    parse_json as parse_json,
    parse_toml as parse_toml,
)
from .privacy import (
    HIDDEN as HIDDEN,
    credentials as credentials,
    hide as hide,
    without_folders as without_folders,
)
from .text import (
    CONTROL as CONTROL,
    bare_name as bare_name,
    count as count,
    decode as decode,
    did_you_mean as did_you_mean,
    encode as encode,
    escape_invalid_bytes as escape_invalid_bytes,
    has_controls as has_controls,
    inert_json as inert_json,
    is_utf8 as is_utf8,
    last_words as last_words,
    misspelt as misspelt,
    near as near,
    one_line as one_line,
    padded as padded,
    printable as printable,
    sanitizer_report as sanitizer_report,
    shortened as shortened,
    some as some,
    warn_caller as warn_caller,
    width_of as width_of,
    without_colour as without_colour,
    words_of as words_of,
    wrap as wrap,
)
