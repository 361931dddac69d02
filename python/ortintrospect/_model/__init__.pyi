from . import stamps as stamps
from .builder import (
    IR_VERSION as IR_VERSION,
    ONNX_OPSET as ONNX_OPSET,
    CustomNode as CustomNode,
    attribute_proto as attribute_proto,
    constant_model as constant_model,
    sentencepiece_model as sentencepiece_model,
    serialize as serialize,
    unrelated_model as unrelated_model,
)
from .external_data import leads_outside as leads_outside
from .ir_versions import (
    lowest_ir_version as lowest_ir_version,
    needs_of_initializers as needs_of_initializers,
)
from .metadata import (
    MetadataEdit as MetadataEdit,
    apply_edit as apply_edit,
    editing as editing,
    entries_from_words as entries_from_words,
    read_entry_file as read_entry_file,
    set_metadata as set_metadata,
    write_metadata as write_metadata,
)
from .model import (
    DataField as DataField,
    ExternalFile as ExternalFile,
    Function as Function,
    Graph as Graph,
    Model as Model,
    Node as Node,
    NodeAttribute as NodeAttribute,
    Shape as Shape,
    ValueInfo as ValueInfo,
    Weight as Weight,
    canonical_domain as canonical_domain,
    header_of as header_of,
    is_standard_domain as is_standard_domain,
    metadata_problems as metadata_problems,
    model_stamp as model_stamp,
    reading_problems as reading_problems,
    with_ancestors as with_ancestors,
    with_sizes as with_sizes,
)
from .onnx_reader import (
    MOST_BYTES_READ as MOST_BYTES_READ,
    is_possible as is_possible,
    read_attribute as read_attribute,
    read_tensor as read_tensor,
    typed_field as typed_field,
    whole_number as whole_number,
)
from .protobuf import DEEPEST_MESSAGE as DEEPEST_MESSAGE
from .reading import (
    ModelLike as ModelLike,
    Serializable as Serializable,
    is_model as is_model,
    on_disk as on_disk,
    paused_gc as paused_gc,
    read_model as read_model,
)
from .rewriting import (
    Declarations as Declarations,
    NodeEntry as NodeEntry,
    cut_graph as cut_graph,
    renamed as renamed,
    write_annotations as write_annotations,
)
