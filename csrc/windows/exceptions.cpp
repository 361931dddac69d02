// Both kinds of C++ exception travel as structured exceptions. Our `catch` does not see MSVC's, and cannot
// read those of another copy of GCC's or LLVM's runtime, so we read both from the exception's record.
#include "exceptions.h"

#include <string_view>
#include <utility>

#include "trial.h"
#include "windows/system.h"

namespace ortintrospect::exceptions {
namespace {

using heap::kWord;
using heap::number_at;

constexpr DWORD kMsvcThrow = 0xE06D7363;
constexpr DWORD kGccThrow = 0x20474343;

const char* text_at(uintptr_t address) { return reinterpret_cast<const char*>(address); }

std::string call_what(uintptr_t exception, size_t slot) {
  const auto what =
      reinterpret_cast<const char* (*)(uintptr_t)>(number_at(number_at(exception) + (slot * kWord)));
  const char* message = what(exception);
  return message != nullptr ? message : "";
}

std::string pointed_text(uintptr_t object) {
  return number_at(object) != 0 ? text_at(number_at(object)) : "";
}

// ".?AVBad@vendor@@" is vendor::Bad. A template or a built-in type keeps its decorated name.
std::string readable_msvc_name(std::string_view decorated) {
  if (decorated == ".H") return "int";
  if (decorated.substr(0, 3) != ".?A" || decorated.find('$') != std::string_view::npos)
    return std::string(decorated);
  std::string name;
  for (auto rest = decorated.substr(4); !rest.empty() && rest.front() != '@';
       rest.remove_prefix(rest.find('@') + 1)) {
    name.insert(0, std::string(rest.substr(0, rest.find('@'))) + (name.empty() ? "" : "::"));
  }
  return name;
}

// The record leads to the types that can catch the object, its own first. They are offsets in the DLL.
std::string describe_msvc(const EXCEPTION_RECORD& record) {
  struct ThrowInfo {
    uint32_t attributes, destructor, compatibility, catchable_types;
  };
  struct CatchableType {
    uint32_t properties, descriptor;
    int32_t offset, virtual_base_table;  // The table is -1 unless this is a virtual base.
  };
  const uintptr_t object = record.ExceptionInformation[1];
  const auto* info = reinterpret_cast<const ThrowInfo*>(record.ExceptionInformation[2]);
  const uintptr_t base = record.ExceptionInformation[3];
  if (info == nullptr) return "an exception of type unknown";
  const auto* types = reinterpret_cast<const uint32_t*>(base + info->catchable_types);  // after their count
  std::string own_name;
  for (uint32_t i = 1; i <= types[0]; ++i) {
    const auto& type = *reinterpret_cast<const CatchableType*>(base + types[i]);
    const std::string_view name = text_at(base + type.descriptor + (2 * kWord));
    if (i == 1) own_name = readable_msvc_name(name);
    if (name == ".?AVexception@std@@" && type.virtual_base_table < 0)
      return call_what(object + type.offset, 1);
    if (name == ".PEAD") return pointed_text(object);
    if (name.rfind(".?AV?$basic_string@D", 0) == 0) {  // Its capacity says where its text is.
      return number_at(object + (3 * kWord)) < 2 * kWord ? text_at(object) : pointed_text(object);
    }
  }
  return "an exception of type " + own_name;
}

// In the Itanium ABI the unwinder's header lies between the runtime's header and the object.
std::string describe_gcc(const EXCEPTION_RECORD& record) {
  constexpr size_t kTypeBeforeHeader = 10 * kWord;
  constexpr size_t kHeaderSize = 8 * kWord;
  const uintptr_t header = record.ExceptionInformation[0];
  constexpr uint64_t kLanguageMask = 0xFFFFFFFF;
  constexpr uint64_t kCxx = 0x432B2B00;  // "C++", and 0 for an exception that is not thrown again by pointer
  if ((number_at(header) & kLanguageMask) != kCxx) return "an exception of type unknown";
  const uintptr_t object = header + kHeaderSize;
  const auto name_of = [](uintptr_t type) { return std::string_view(text_at(number_at(type + kWord))); };
  const uintptr_t own_type = number_at(header - kTypeBeforeHeader);
  for (uintptr_t type = own_type;; type = number_at(type + (2 * kWord))) {
    if (name_of(type) == "St9exception") return call_what(object, 2);
    if (name_of(type) == "PKc") return pointed_text(object);
    // A type with one base class is described by an object of this class.
    if (name_of(number_at(number_at(type) - kWord)) != "N10__cxxabiv120__si_class_type_infoE") break;
  }
  return "an exception of type " + std::string(name_of(own_type) == "i" ? "int" : name_of(own_type));
}

// GCC's are left to a `catch`, because its runtime runs destructors only on the way to one.
int filter(const EXCEPTION_RECORD& record, std::optional<std::string>& message) {
  const heap::Scope ours(heap::Mode::kOff);
  if (record.ExceptionCode == kMsvcThrow) message = describe_msvc(record);
  if (record.ExceptionCode == kGccThrow) message = describe_gcc(record);
  return record.ExceptionCode == kMsvcThrow ? EXCEPTION_EXECUTE_HANDLER : EXCEPTION_CONTINUE_SEARCH;
}

// NOLINTBEGIN: structured exception handling is an extension
[[gnu::noinline]] void call_and_filter(const std::function<void()>& call,
                                       std::optional<std::string>& message) {
  __try {
    call();
  } __except (filter(*static_cast<EXCEPTION_POINTERS*>(_exception_info())->ExceptionRecord, message)) {
  }
}
// NOLINTEND

LONG on_any_exception(EXCEPTION_POINTERS* details) {
  const DWORD code = details->ExceptionRecord->ExceptionCode;
  if (code == kMsvcThrow || code == kGccThrow) note_throw_site();
  return EXCEPTION_CONTINUE_SEARCH;
}

}  // namespace

std::optional<std::string> catch_from(heap::Mode mode, const std::function<void()>& call) {
  std::optional<std::string> message;
  try {
    const heap::Scope theirs(mode);
    call_and_filter(call, message);
  } catch (...) {
    return message.value_or("an exception of type unknown");
  }
  return message;
}

void hook(const LoadedObject& /*object*/) {
  static bool is_done = false;
  if (!std::exchange(is_done, true)) AddVectoredExceptionHandler(1, on_any_exception);
}

}  // namespace ortintrospect::exceptions
