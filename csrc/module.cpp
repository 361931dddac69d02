// The one file that knows Python. Only plain data crosses, with foreign text as bytes. The types are
// spelt out in _native.pyi.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdio>
#include <iostream>

#include "api_watch.h"
#include "breakpoints.h"
#include "confinement.h"
#include "controls.h"
#include "crash.h"
#include "fence.h"
#include "guarded_heap.h"
#include "journal.h"
#include "linker.h"
#include "loader.h"
#include "lookups.h"
#include "machine.h"
#include "op_reader.h"
#include "page.h"
#include "recovery.h"
#include "table.h"
#include "trial.h"

namespace ortintrospect {
namespace {

namespace py = pybind11;
using namespace py::literals;

using Strings = std::vector<std::string>;
using Dims = std::vector<int64_t>;

// The next three read the named tuples of _worker/search/nodes.py by position. Letting pybind11 convert them
// to std::tuple takes as long as most constructors do.
std::optional<OrtTensorTypeAndShapeInfo> to_type(const py::handle raw_type) {
  if (raw_type.is_none()) return std::nullopt;
  const auto fields = raw_type.cast<py::tuple>();
  const bool has_shape = !fields[1].is_none();
  OrtTensorTypeAndShapeInfo type{static_cast<ONNXTensorElementDataType>(fields[0].cast<int>()), has_shape,
                                 has_shape ? fields[1].cast<Dims>() : Dims{}, fields[2].cast<Strings>()};
  type.symbols.resize(type.dims.size());
  return type;
}

OrtValue to_value(const py::handle raw_tensor) {
  const auto fields = raw_tensor.cast<py::tuple>();
  const auto element = static_cast<ONNXTensorElementDataType>(fields[0].cast<int>());
  const auto dims = fields[1].cast<Dims>();
  const auto bytes = fields[2].cast<std::string>();
  return {
      {element, true, dims, Strings(dims.size())}, {bytes.begin(), bytes.end()}, fields[3].cast<Strings>()};
}

OrtKernelInfo to_node(const py::tuple& trial_node) {
  OrtKernelInfo node{};
  node.domain = trial_node[0].cast<std::string>();
  node.op_type = trial_node[1].cast<std::string>();
  node.since_version = trial_node[2].cast<int>();
  for (const auto attribute : trial_node[3]) {
    const auto fields = attribute.cast<py::tuple>();
    const auto type = static_cast<OrtOpAttrType>(fields[1].cast<int>());
    node.attributes.push_back({fields[0].cast<std::string>(), type, to_value(fields[2])});
  }
  for (const auto input : trial_node[4]) node.inputs.push_back(to_type(input));
  for (const auto output : trial_node[5]) node.outputs.push_back(to_type(output));
  for (const auto [index, value] : trial_node[6].cast<py::dict>()) {
    node.constants[index.cast<size_t>()] = to_value(value);
  }
  node.name = trial_node[7].cast<std::string>();
  node.input_names = trial_node[8].cast<Strings>();
  node.output_names = trial_node[9].cast<Strings>();
  node.withheld = trial_node[10].cast<std::string>();
  return node;
}

const OrtCustomOp* op_at(uintptr_t address) { return reinterpret_cast<const OrtCustomOp*>(address); }

py::object plain(const std::optional<std::string>& text) {
  return text ? py::object(py::bytes(*text)) : py::none();
}

py::list plain(const Strings& strings) {
  py::list list;
  for (const auto& text : strings) list.append(py::bytes(text));
  return list;
}

py::object plain(const std::optional<Failure>& failure) {
  return failure ? py::object(py::make_tuple(failure->thrown, py::bytes(failure->message))) : py::none();
}

template <typename T>
py::list addresses(const std::vector<const T*>& pointers) {
  py::list list;
  for (const T* pointer : pointers) list.append(reinterpret_cast<uintptr_t>(pointer));
  return list;
}

py::tuple plain(const Registration& registration) {
  py::list factories;
  for (const auto& factory : registration.factories) {
    factories.append(py::make_tuple(plain(factory.name), plain(factory.vendor), plain(factory.version),
                                    factory.api_version, addresses(factory.domains), factory.null_callbacks));
  }
  return py::make_tuple(plain(registration.failure), addresses(registration.added), factories);
}

py::dict domains() {
  py::dict all;
  for (const auto* domain : created_domains()) {
    all[py::int_(reinterpret_cast<uintptr_t>(domain))] =
        py::make_tuple(py::bytes(domain->name), domain->released, addresses(domain->ops));
  }
  return all;
}

py::dict describe(uintptr_t address, const std::string& domain, size_t parameters, size_t name_length) {
  const auto op = read_op(op_at(address), domain, {parameters, name_length});
  if (op.fault) {
    return py::dict("name"_a = plain(op.name),
                    "fault"_a = py::make_tuple(op.fault->kind, py::bytes(op.fault->message)));
  }
  const auto side = [](const OpSide& s) { return py::make_tuple(s.types, s.characteristics, s.variadic); };
  return py::dict("name"_a = plain(op.name), "provider"_a = plain(op.provider), "version"_a = op.version,
                  "inputs"_a = side(op.inputs), "outputs"_a = side(op.outputs), "memory"_a = op.input_memory,
                  "start"_a = op.start_version, "end"_a = op.end_version, "may_inplace"_a = op.may_inplace,
                  "aliases"_a = op.aliases, "callbacks"_a = op.callbacks);
}

py::object variadic_terms(uintptr_t address) {
  const auto* op = op_at(address);
  const OrtCustomOp fields = known_fields(op);
  return py::make_tuple(fields.GetVariadicInputMinArity(op), fields.GetVariadicInputHomogeneity(op) != 0,
                        fields.GetVariadicOutputMinArity(op), fields.GetVariadicOutputHomogeneity(op) != 0);
}

py::tuple try_constructor(uintptr_t address, const py::tuple& node, uint8_t fill, bool snapshot,
                          bool call_sites, const std::string& watched) {
  const auto result = construct(op_at(address), to_node(node), {fill, snapshot, call_sites, watched});
  py::dict parts;
  for (const auto& part : result.snapshot) {
    const auto* content = part.content.data();
    const auto size = static_cast<Py_ssize_t>(part.content.size());
    parts[py::int_(part.place)] = py::reinterpret_steal<py::object>(
        part.is_text ? PyUnicode_DecodeUTF8(content, size, "surrogateescape")
                     : PyBytes_FromStringAndSize(content, size));
  }
  return py::make_tuple(plain(result.failure), result.is_null, parts);
}

py::tuple try_shape_function(uintptr_t address, const py::tuple& node, uint8_t fill, bool call_sites,
                             const std::string& watched) {
  const auto result = infer_shapes(op_at(address), to_node(node), {fill, false, call_sites, watched});
  py::list outputs;
  for (const auto& type : result.outputs) {
    outputs.append(
        type ? py::object(py::make_tuple(static_cast<int>(type->element), type->dims, plain(type->symbols)))
             : py::none());
  }
  return py::make_tuple(plain(result.failure), outputs);
}

py::list constant_segments() {
  py::list list;
  for (const auto& segment : library_constants()) {
    const auto* start = reinterpret_cast<const void*>(segment.start);
    const size_t size = segment.end - segment.start;
    py::memoryview view = py::memoryview::from_memory(start, static_cast<Py_ssize_t>(size));
    if (heap::has_sanitizer()) {  // Python may read a copy as it likes.
      std::string copy(size, '\0');
      heap::copy_unchecked(copy.data(), start, size);
      view = py::memoryview(py::bytes(copy));
    }
    list.append(py::make_tuple(segment.start, view));
  }
  return list;
}

py::object fence_input(int index, size_t size, bool at_end) {
  char* data = fence::allocate(index, size, at_end);
  if (data == nullptr) return py::none();
  return py::memoryview::from_memory(data, static_cast<Py_ssize_t>(size));
}

py::list end_fencing() {
  py::list list;
  for (const auto& block : fence::end()) {
    const auto content = py::memoryview::from_memory(block.data, static_cast<Py_ssize_t>(block.size));
    list.append(py::make_tuple(block.owner, content, block.overrun));
  }
  return list;
}

// The loader's words hold a path, which need not be UTF-8.
Library load(const std::string& path) {
  try {
    return Library(path);
  } catch (const std::runtime_error& error) {
    PyErr_SetObject(PyExc_OSError, py::bytes(error.what()).ptr());
    throw py::error_already_set();
  }
}

void define(py::module_& m) {
  m.def("adopt_orphans", controls::adopt_orphans);
  m.def("die_with_parent", controls::die_with_parent);
  m.def("crash_quietly", controls::crash_quietly);
  m.def("cap_file_size", controls::cap_file_size);
  m.def("cap_memory", controls::cap_memory);
  m.def("enforce_memory_cap", controls::enforce_memory_cap);
  m.def("room_under_memory_cap", controls::room_under_memory_cap);
  m.def("confine", [](Strings folders, bool network, bool programs, int first_own, int last_own) {
    return confinement::apply({std::move(folders), network, programs}, first_own, last_own);
  });
  m.def("attach_page", attach_page);
  m.def("set_stage", set_stage);
  m.def("note", journal::note);
  m.def("set_trial", journal::set_trial);
  m.def("flush_output", [] {
    std::cout.flush();
    static_cast<void>(std::fflush(nullptr));
  });

  m.def("become_the_runtime", linker::become_the_runtime);
  m.def("emulate_release", emulate_release);
  // With a clock that is back, Python's timed wait for the GIL ends at once, and its threads fight over it.
  m.def("emulate_machine", [](int processors) { machine::emulate(processors, Py_None); });
  m.def("processors_were_counted", machine::processors_were_counted);
  m.def("note_all_variables", [](bool on) { lookups::note_all_variables(on, Py_None); });
  m.def("hide_files", lookups::hide_files);
  m.def("start_recording", start_recording);
  m.def("read_journal_of", [](int descriptor) { return py::bytes(read_journal_of(descriptor)); });
  m.def("read_journal", [] { return py::bytes(journal::read()); });

  py::class_<Library>(m, "Library", py::module_local())
      .def(py::init(&load))
      .def("exports", &Library::exports)
      .def("needed", [](const Library& library) { return plain(library.needed()); })
      .def("register", [](const Library& library, const std::string& entry, bool is_plugin) {
        return plain(is_plugin ? library.create_factories(entry) : library.register_ops(entry));
      });
  m.def("domains", domains);
  m.def("describe", describe);
  m.def("variadic_terms", variadic_terms);

  m.def("set_api_quirks", [](bool counts_nul, bool checks_sizes, const Strings& missing_ops) {
    api_quirks() = {counts_nul, checks_sizes, {missing_ops.begin(), missing_ops.end()}};
  });
  m.def("try_constructor", try_constructor);
  m.def("destroy_kernel", destroy_kernel);
  m.def("try_shape_function", try_shape_function);
  m.def("constant_segments", constant_segments);

  m.def("watch_api_calls", api_watch::hook);
  m.def("register_only", api_watch::register_only);
  m.def("trace_crashes", crash::trace);
  m.def("set_time_limit", crash::set_time_limit);
  m.def("set_processor_limit", crash::set_processor_limit);
  m.def("hook_runtime", fence::hook);
  m.def("begin_fencing", fence::begin);
  m.def("mark_constant", fence::mark_constant);
  m.def("fence_input", fence_input);
  m.def("end_fencing", end_fencing);
  m.def("pair_threads", fence::pair_threads);
  m.def("count_meetings", fence::count_meetings);
  m.def("fill_memory", heap::fill_everything);
  m.def("prepare_guarded_heap", guarded_heap::prepare);
  m.def("hook_heap", guarded_heap::hook);
  m.def("begin_guarding_heap", guarded_heap::begin);
  m.def("end_guarding_heap", guarded_heap::end);
  m.def("take_heap_demand", guarded_heap::take_demand);
  m.def("add_breakpoints", breakpoints::add);
  m.def("take_breakpoint_hits", breakpoints::take_hits);
  m.def("begin_recovering", recovery::begin);
  m.def("end_recovering", recovery::end);
  m.def("bytes_in_use", heap::bytes_in_use);
  m.def("has_sanitizer", heap::has_sanitizer);
}

}  // namespace
}  // namespace ortintrospect

PYBIND11_MODULE(_native, m) { ortintrospect::define(m); }
