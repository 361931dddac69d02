#include "segments.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "linker.h"
#include "windows/system.h"
// After windows.h, which it needs.
#include <psapi.h>

namespace ortintrospect {
namespace {

template <typename T>
T* at(const LoadedObject& object, uintptr_t offset) {
  return reinterpret_cast<T*>(object.base + offset);
}

std::string lower_case_name(const std::string& path) {
  std::string name = linker::file_name(path);
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name;
}

bool starts_with(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

// Our replacements call the real functions, and so do these among themselves.
bool is_below_our_replacements(const LoadedObject& object) {
  const std::string name = lower_case_name(object.path);
  return name == "ntdll.dll" || name == "kernel32.dll" || name == "kernelbase.dll" ||
         object.holds(reinterpret_cast<uintptr_t>(&loaded_objects));
}

std::vector<const IMAGE_IMPORT_DESCRIPTOR*> imported_libraries(const LoadedObject& object) {
  const auto& header = reinterpret_cast<const IMAGE_NT_HEADERS*>(object.tables)->OptionalHeader;
  std::vector<const IMAGE_IMPORT_DESCRIPTOR*> found;
  if (header.NumberOfRvaAndSizes <= IMAGE_DIRECTORY_ENTRY_IMPORT) return found;
  const DWORD start = header.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  if (start == 0) return found;
  for (const auto* each = at<IMAGE_IMPORT_DESCRIPTOR>(object, start); each->Name != 0; ++each)
    found.push_back(each);
  return found;
}

// Import libraries give ONNX Runtime's entry point, and the oldest functions for sockets, by number.
std::string name_of_import(const LoadedObject& object, IMAGE_THUNK_DATA import, std::string_view source) {
  if (!IMAGE_SNAP_BY_ORDINAL(import.u1.Ordinal)) {
    return reinterpret_cast<const char*>(at<IMAGE_IMPORT_BY_NAME>(object, import.u1.AddressOfData)->Name);
  }
  if (source == "ws2_32.dll" || source == "wsock32.dll") {
    constexpr std::array<std::pair<uint64_t, const char*>, 5> kSocketFunctions{
        {{2, "bind"}, {4, "connect"}, {19, "send"}, {20, "sendto"}, {52, "gethostbyname"}}};
    for (const auto& [number, name] : kSocketFunctions) {
      if (number == IMAGE_ORDINAL(import.u1.Ordinal)) return name;
    }
  }
  const bool is_from_ort = starts_with(source, "onnxruntime.") || starts_with(source, "onnxruntime-");
  return is_from_ort && IMAGE_ORDINAL(import.u1.Ordinal) == 1 ? "OrtGetApiBase" : "";
}

void overwrite(void** slot, void* value) {
  MEMORY_BASIC_INFORMATION page{};
  VirtualQuery(static_cast<void*>(slot), &page, sizeof page);
  constexpr DWORD kExecutable = 0xF0;  // PAGE_EXECUTE and its three variants
  const bool is_code = (page.Protect & kExecutable) != 0;
  DWORD before = 0;
  if (VirtualProtect(slot, sizeof value, is_code ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE, &before) == 0)
    return;
  *slot = value;
  VirtualProtect(slot, sizeof value, before, &before);
}

LoadedObject describe(void* module, std::wstring_view path) {
  LoadedObject object;
  object.path = to_utf8(path);
  object.base = reinterpret_cast<uintptr_t>(module);
  const auto* headers = at<IMAGE_NT_HEADERS>(object, at<IMAGE_DOS_HEADER>(object, 0)->e_lfanew);
  object.tables = reinterpret_cast<uintptr_t>(headers);
  const auto* sections = IMAGE_FIRST_SECTION(headers);
  for (size_t i = 0; i < headers->FileHeader.NumberOfSections; ++i) {
    const DWORD flags = sections[i].Characteristics;
    if ((flags & IMAGE_SCN_MEM_READ) == 0 || (flags & IMAGE_SCN_MEM_DISCARDABLE) != 0) continue;
    const uintptr_t start = object.base + sections[i].VirtualAddress;
    object.segments.push_back({start, start + sections[i].Misc.VirtualSize,
                               (flags & IMAGE_SCN_MEM_WRITE) != 0, (flags & IMAGE_SCN_MEM_EXECUTE) != 0});
  }
  return object;
}

struct Redirection {
  Replacements replacements;
  uintptr_t spared;
};

// Never freed: the loader may call us while the process ends.
std::vector<Redirection>& redirections() {
  static auto* all = new std::vector<Redirection>;
  return *all;
}

void apply_redirections(const LoadedObject& object) {
  for (const auto& [replacements, spared] : redirections()) {
    if (!object.holds(spared)) object.redirect(replacements);
  }
}

// Delay-loaded imports come this way too.
void* on_get_proc_address(HMODULE module, const char* name) {
  void* real = untyped(GetProcAddress(module, name));
  if (real == nullptr) return real;
  for (const auto& each : redirections()) {
    for (const auto& [replaced, ours] : each.replacements) {
      const bool is_number = IS_INTRESOURCE(name);
      if (is_number ? real == untyped(GetProcAddress(module, std::string(replaced).c_str()))
                    : replaced == name)
        return ours;
    }
  }
  return real;
}

// What LdrRegisterDllNotification passes on.
struct CountedText {
  USHORT bytes, room;
  const wchar_t* characters;
};

struct Notification {
  ULONG flags;
  const CountedText *path, *name;
  void* module;
};

// The loader has linked the object by now, and has not yet run its code.
void on_notification(ULONG reason, const Notification* data, void* /*context*/) {
  constexpr ULONG kLoaded = 1;
  if (reason != kLoaded) return;
  apply_redirections(describe(data->module, {data->path->characters, data->path->bytes / sizeof(wchar_t)}));
}

void listen_to_the_loader() {
  using Register = LONG (*)(ULONG, decltype(&on_notification), void*, void**);
  void* function = untyped(GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "LdrRegisterDllNotification"));
  void* cookie = nullptr;
  if (function != nullptr) reinterpret_cast<Register>(function)(0, on_notification, nullptr, &cookie);
}

}  // namespace

std::vector<std::string> LoadedObject::needed() const {
  std::vector<std::string> names;
  for (const auto* library : imported_libraries(*this)) names.emplace_back(at<char>(*this, library->Name));
  return names;
}

bool LoadedObject::is_file(const std::string& other) const {
  return reinterpret_cast<uintptr_t>(GetModuleHandleW(to_utf16(other).c_str())) == base;
}

bool LoadedObject::is_runtime() const {
  const std::string name = lower_case_name(path);
  constexpr std::array kRuntimes{"ucrtbase", "msvcrt", "msvcp", "libstdc++", "libc++"};
  return std::any_of(kRuntimes.begin(), kRuntimes.end(),
                     [&](const char* each) { return starts_with(name, each); });
}

// Each import names its library.
// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it needs the object on Linux
bool LoadedObject::needs_global(std::string_view /*name*/) const { return false; }

void LoadedObject::redirect(const Replacements& replacements, bool /*also_its_own*/) const {
  if (is_below_our_replacements(*this)) return;
  for (const auto* library : imported_libraries(*this)) {
    if (library->OriginalFirstThunk == 0) continue;  // The addresses have replaced the names.
    const std::string source = lower_case_name(at<char>(*this, library->Name));
    const auto* names = at<IMAGE_THUNK_DATA>(*this, library->OriginalFirstThunk);
    for (size_t i = 0; names[i].u1.AddressOfData != 0; ++i) {
      const std::string name = name_of_import(*this, names[i], source);
      auto found = replacements.find(name);
      if (found == replacements.end())
        found = replacements.find(std::string(source).append("!").append(name));
      if (found != replacements.end()) overwrite(at<void*>(*this, library->FirstThunk) + i, found->second);
    }
  }
}

std::vector<LoadedObject> loaded_objects() {
  constexpr size_t kMostModules = 4096;
  constexpr size_t kLongestPath = 32768;
  std::vector<HMODULE> modules(kMostModules);
  DWORD bytes = 0;
  K32EnumProcessModules(GetCurrentProcess(), modules.data(), kMostModules * sizeof(HMODULE), &bytes);
  modules.resize(std::min(kMostModules, bytes / sizeof(HMODULE)));
  std::vector<LoadedObject> objects;
  std::wstring path(kLongestPath, L'\0');
  for (auto* module : modules) {
    const DWORD length = GetModuleFileNameW(module, path.data(), kLongestPath);
    if (length != 0) objects.push_back(describe(module, {path.data(), length}));
  }
  return objects;
}

void redirect_everywhere(const Replacements& replacements, const void* spared) {
  if (redirections().empty()) listen_to_the_loader();
  auto& added = redirections().emplace_back(Redirection{replacements, reinterpret_cast<uintptr_t>(spared)});
  added.replacements["GetProcAddress"] = untyped(on_get_proc_address);
  for (const auto& object : loaded_objects()) {
    if (!object.holds(added.spared)) object.redirect(added.replacements);
  }
}

}  // namespace ortintrospect
