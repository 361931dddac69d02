from . import stamps as stamps
from .annotations import (
    AnnotationWriter as AnnotationWriter,
    Declarations as Declarations,
    NodeEntry as NodeEntry,
    write_annotations as write_annotations,
)
from .builder import (
    IR_VERSION as IR_VERSION,
    ONNX_OPSET as ONNX_OPSET,
    CustomNode as CustomNode,
    attribute_proto as attribute_proto,
    constant_model as constant_model,
    serialize as serialize,
    unrelated_model as unrelated_model,
)
from .collector import paused_collector as paused_collector
from .cutting import cut_graph as cut_graph, with_ancestors as with_ancestors
from .edits import Edit as Edit, warn as warn
from .entries import entries_from_words as entries_from_words
from .entry_files import read_entry_file as read_entry_file
from .external_data import leads_outside as leads_outside
from .graph import (
    DataField as DataField,
    ExternalFile as ExternalFile,
    Function as Function,
    Graph as Graph,
    Node as Node,
    NodeAttribute as NodeAttribute,
    Shape as Shape,
    ValueInfo as ValueInfo,
    Weight as Weight,
    canonical_domain as canonical_domain,
    is_standard_domain as is_standard_domain,
)
from .header import header_of as header_of
from .inspection import metadata_problems as metadata_problems, reading_problems as reading_problems
from .metadata import (
    apply as apply,
    editing as editing,
    set_metadata as set_metadata,
    write_metadata as write_metadata,
)
from .model import Model as Model, model_stamp as model_stamp
from .onnx_reader import read_attribute as read_attribute
from .onnx_tensors import (
    SMALL as SMALL,
    is_possible as is_possible,
    typed_field as typed_field,
    whole_number as whole_number,
)
from .onnx_values import (
    read_floats as read_floats,
    read_ints as read_ints,
    read_spans as read_spans,
    read_strings as read_strings,
)
from .protobuf import (
    DEEPEST_MESSAGE as DEEPEST_MESSAGE,
    FIXED32 as FIXED32,
    VARINT as VARINT,
    field as field,
    field_header as field_header,
    tag as tag,
)
from .reading import (
    ModelLike as ModelLike,
    Serializable as Serializable,
    on_disk as on_disk,
    read_model as read_model,
)
from .recognition import SUFFIXES as SUFFIXES, is_model as is_model
from .renaming import renamed as renamed
from .rewriting import write_draft as write_draft
from .stamps import label as label
from .window import Window as Window
