#include "linker.h"

#include <array>
#include <stdexcept>

#include "table.h"
#include "windows/system.h"

namespace ortintrospect {

// NOLINTBEGIN(bugprone-suspicious-stringview-data-usage): each call is given the length
std::string to_utf8(std::wstring_view text) {
  const auto length = static_cast<int>(text.size());
  std::string result(WideCharToMultiByte(CP_UTF8, 0, text.data(), length, nullptr, 0, nullptr, nullptr),
                     '\0');
  WideCharToMultiByte(CP_UTF8, 0, text.data(), length, result.data(), static_cast<int>(result.size()),
                      nullptr, nullptr);
  return result;
}

std::wstring to_utf16(std::string_view text) {
  const auto length = static_cast<int>(text.size());
  std::wstring result(MultiByteToWideChar(CP_UTF8, 0, text.data(), length, nullptr, 0), L'\0');
  MultiByteToWideChar(CP_UTF8, 0, text.data(), length, result.data(), static_cast<int>(result.size()));
  return result;
}
// NOLINTEND(bugprone-suspicious-stringview-data-usage)

}  // namespace ortintrospect

namespace ortintrospect::linker {
namespace {

// The words are in the user's language, so Python goes by the number.
std::string describe_error(DWORD number) {
  std::array<wchar_t, 512> words{};
  const DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS;
  FormatMessageW(flags, nullptr, number, 0, words.data(), words.size(), nullptr);
  const std::string text = to_utf8(words.data());
  return "error " + std::to_string(number) + ": " + text.substr(0, text.find_last_not_of(". \r\n") + 1);
}

}  // namespace

void become_the_runtime() {
  redirect_everywhere({{"OrtGetApiBase", untyped(OrtGetApiBase)}});
  recording_api();
}

void* open(const std::string& path) {
  if (void* handle = LoadLibraryExW(to_utf16(path).c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH))
    return handle;
  throw std::runtime_error(describe_error(GetLastError()));
}

void* find_export(void* handle, const std::string& symbol) {
  return untyped(GetProcAddress(static_cast<HMODULE>(handle), symbol.c_str()));
}

uintptr_t tables_of(void* handle) {
  return reinterpret_cast<uintptr_t>(handle) + static_cast<const IMAGE_DOS_HEADER*>(handle)->e_lfanew;
}

std::optional<std::string> find_exporter(const char* symbol) {
  for (const auto& object : loaded_objects()) {
    if (find_export(reinterpret_cast<void*>(object.base), symbol) != nullptr) return object.path;
  }
  return std::nullopt;
}

std::string to_path(const ORTCHAR_T* path) { return to_utf8(path); }

std::string file_name(const std::string& path) { return path.substr(path.find_last_of("\\/") + 1); }

}  // namespace ortintrospect::linker
