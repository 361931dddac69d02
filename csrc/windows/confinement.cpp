// Each object's calls of the system come here first. Those of a C runtime for files end in them.
#include "confinement.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <utility>

#include "heap.h"
#include "journal.h"
#include "lookups.h"
#include "windows/system.h"

namespace ortintrospect::confinement {
namespace {

// All these functions take and return only integers and pointers, so one signature serves.
using Word = uint64_t;
using Arguments = std::array<Word, 7>;
using Function = Word (*)(Word, Word, Word, Word, Word, Word, Word);

constexpr Word kFailed = ~Word{0};
constexpr size_t kLongestPath = 32768;

// Never freed: the loader may call us while the process ends.
struct State {
  std::vector<std::wstring> folders;
  bool network;
  Replacements guards;
};
State* state = nullptr;

bool refuse(const char* kind, const std::string& target) {
  journal::note("blocked", target, kind);
  return false;
}

bool starts_with(const std::wstring& text, const std::wstring& start) {
  const auto length = static_cast<int>(start.size());
  return text.size() >= start.size() &&
         CompareStringOrdinal(text.c_str(), length, start.c_str(), length, TRUE) == CSTR_EQUAL;
}

std::wstring text_at(const wchar_t* text) { return text == nullptr ? L"" : text; }

std::wstring text_at(const char* text) {
  std::wstring wide(kLongestPath, L'\0');
  const int length =
      text == nullptr ? 0 : MultiByteToWideChar(CP_ACP, 0, text, -1, wide.data(), kLongestPath);
  return wide.substr(0, std::max(length - 1, 0));
}

// Without links and short names.
std::wstring path_of(HANDLE file) {
  std::wstring path(kLongestPath, L'\0');
  path.resize(GetFinalPathNameByHandleW(file, path.data(), kLongestPath, 0));
  if (starts_with(path, LR"(\\?\UNC\)")) return L"\\" + path.substr(7);
  return starts_with(path, LR"(\\?\)") ? path.substr(4) : path;
}

std::optional<std::wstring> find(const std::wstring& path) {
  HANDLE file = CreateFileW(path.c_str(), 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                            OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (file == INVALID_HANDLE_VALUE) return std::nullopt;
  const std::wstring found = path_of(file);
  CloseHandle(file);
  return found.empty() ? path : found;
}

std::wstring as_folder(const std::wstring& path) { return path.back() == L'\\' ? path : path + L'\\'; }

bool may_write(const std::wstring& path) {
  const auto holds_it = [&](const std::wstring& folder) { return starts_with(as_folder(path), folder); };
  return std::any_of(state->folders.begin(), state->folders.end(), holds_it) ||
         refuse("write", to_utf8(path));
}

bool may_use_device(const std::wstring& path) {
  const std::wstring name = path.substr(4);
  if (starts_with(name, L"pipe\\")) return state->network || refuse("network", to_utf8(path));
  const bool is_disk = starts_with(name, L"PhysicalDrive") || name.find(L':') == 1;
  return !is_disk || refuse("write", to_utf8(path));
}

// A call that would change nothing, such as one that makes a folder that exists, is left to the system.
bool may_change(const std::wstring& given, bool if_present, bool if_absent) {
  if (given.empty() || !(if_present || if_absent)) return true;
  std::wstring path(kLongestPath, L'\0');
  path.resize(GetFullPathNameW(given.c_str(), kLongestPath, path.data(), nullptr));
  // A driver's interface is \\?\ and a name without a drive.
  const bool is_interface = starts_with(path, LR"(\\?\)") && path.find(L'#') < path.find(L'\\', 4);
  if (starts_with(path, LR"(\\.\)") || is_interface) return may_use_device(path);
  if (const auto file = find(path)) return !if_present || may_write(*file);
  const size_t slash = path.rfind(L'\\', path.find_last_not_of(L'\\'));
  const auto folder =
      if_absent && slash != std::wstring::npos ? find(path.substr(0, slash + 1)) : std::nullopt;
  return !folder || may_write(as_folder(*folder) + path.substr(slash + 1));
}

template <typename Character, size_t place, bool if_present, bool if_absent>
bool changes(const Arguments& arguments) {
  return may_change(text_at(reinterpret_cast<const Character*>(arguments[place])), if_present, if_absent);
}

template <typename Character>
bool moves(const Arguments& arguments) {
  return changes<Character, 0, true, true>(arguments) && changes<Character, 1, true, true>(arguments);
}

// `place` is that of the disposition.
template <typename Character, size_t place>
bool opens(const Arguments& arguments) {
  constexpr DWORD kChanging = GENERIC_WRITE | GENERIC_ALL | DELETE | WRITE_DAC | WRITE_OWNER |
                              FILE_WRITE_DATA | FILE_APPEND_DATA | FILE_WRITE_ATTRIBUTES | FILE_WRITE_EA;
  const auto disposition = static_cast<DWORD>(arguments[place]);
  const bool empties = disposition == CREATE_ALWAYS || disposition == TRUNCATE_EXISTING;
  const bool deletes = place == 4 && (arguments[5] & FILE_FLAG_DELETE_ON_CLOSE) != 0;
  const bool writes = (arguments[1] & kChanging) != 0 || empties || deletes;
  return may_change(text_at(reinterpret_cast<const Character*>(arguments[0])),
                    writes && disposition != CREATE_NEW,
                    disposition != OPEN_EXISTING && disposition != TRUNCATE_EXISTING);
}

// The file may have been opened at load. Finding its path is slow, so a handle that has passed is not judged
// again: if it is reused, that is for a file that was judged when it was opened.
bool writes_to_handle(const Arguments& arguments) {
  static std::atomic<HANDLE> last_passed = nullptr;
  auto* file = reinterpret_cast<HANDLE>(arguments[0]);
  if (file == last_passed) return true;
  const std::wstring path = GetFileType(file) == FILE_TYPE_DISK ? path_of(file) : L"";
  if (!path.empty() && !may_write(path)) return false;
  last_passed = file;
  return true;
}

template <size_t place>
bool reaches_address(const Arguments& arguments) {
  constexpr uint8_t kInternet = 2;
  const auto* address = reinterpret_cast<const uint8_t*>(arguments[place]);  // a family, a port and a host
  if (address == nullptr || address[0] != kInternet) return refuse("network", "a socket");
  std::string host = std::to_string(address[4]);
  for (size_t i = 5; i < 8; ++i) host += "." + std::to_string(address[i]);
  return refuse("network", host + " port " + std::to_string((address[2] * 256) + address[3]));
}

bool reaches_socket(const Arguments& /*arguments*/) { return refuse("network", "a socket"); }

template <typename Character, size_t place>
bool reaches_host(const Arguments& arguments) {
  return refuse("network", to_utf8(text_at(reinterpret_cast<const Character*>(arguments[place]))));
}

// A new program would have none of these guards. Its name is at `place`, or in the next argument.
template <typename Character, size_t place>
bool starts(const Arguments& arguments) {
  const Word name = arguments[place] != 0 ? arguments[place] : arguments[place + 1];
  return refuse("program", to_utf8(text_at(reinterpret_cast<const Character*>(name))));
}

enum class Needs : uint8_t { kFolder, kNetwork, kPrograms };

struct Guarded {
  const char* name;
  Needs needs;
  bool (*is_allowed)(const Arguments&);
  Word failure = 0;
};

constexpr std::array kGuarded{
    Guarded{"CreateFileA", Needs::kFolder, opens<char, 4>, kFailed},
    Guarded{"CreateFileW", Needs::kFolder, opens<wchar_t, 4>, kFailed},
    Guarded{"CreateFile2", Needs::kFolder, opens<wchar_t, 3>, kFailed},
    Guarded{"WriteFile", Needs::kFolder, writes_to_handle},
    Guarded{"SetEndOfFile", Needs::kFolder, writes_to_handle},
    Guarded{"CreateDirectoryA", Needs::kFolder, changes<char, 0, false, true>},
    Guarded{"CreateDirectoryW", Needs::kFolder, changes<wchar_t, 0, false, true>},
    Guarded{"CreateSymbolicLinkW", Needs::kFolder, changes<wchar_t, 0, false, true>},
    Guarded{"CreateHardLinkA", Needs::kFolder, moves<char>},
    Guarded{"CreateHardLinkW", Needs::kFolder, moves<wchar_t>},
    Guarded{"CopyFileA", Needs::kFolder, changes<char, 1, true, true>},
    Guarded{"CopyFileW", Needs::kFolder, changes<wchar_t, 1, true, true>},
    Guarded{"CopyFileExW", Needs::kFolder, changes<wchar_t, 1, true, true>},
    Guarded{"CopyFile2", Needs::kFolder, changes<wchar_t, 1, true, true>, static_cast<Word>(E_ACCESSDENIED)},
    Guarded{"DeleteFileA", Needs::kFolder, changes<char, 0, true, false>},
    Guarded{"DeleteFileW", Needs::kFolder, changes<wchar_t, 0, true, false>},
    Guarded{"RemoveDirectoryA", Needs::kFolder, changes<char, 0, true, false>},
    Guarded{"RemoveDirectoryW", Needs::kFolder, changes<wchar_t, 0, true, false>},
    Guarded{"SetFileAttributesA", Needs::kFolder, changes<char, 0, true, false>},
    Guarded{"SetFileAttributesW", Needs::kFolder, changes<wchar_t, 0, true, false>},
    Guarded{"MoveFileA", Needs::kFolder, moves<char>},
    Guarded{"MoveFileW", Needs::kFolder, moves<wchar_t>},
    Guarded{"MoveFileExA", Needs::kFolder, moves<char>},
    Guarded{"MoveFileExW", Needs::kFolder, moves<wchar_t>},
    Guarded{"ReplaceFileA", Needs::kFolder, moves<char>},
    Guarded{"ReplaceFileW", Needs::kFolder, moves<wchar_t>},

    Guarded{"bind", Needs::kNetwork, reaches_address<1>, kFailed},
    Guarded{"connect", Needs::kNetwork, reaches_address<1>, kFailed},
    Guarded{"send", Needs::kNetwork, reaches_socket, kFailed},
    Guarded{"sendto", Needs::kNetwork, reaches_address<4>, kFailed},
    Guarded{"WSAConnect", Needs::kNetwork, reaches_address<1>, kFailed},
    Guarded{"WSASend", Needs::kNetwork, reaches_socket, kFailed},
    Guarded{"WSASendTo", Needs::kNetwork, reaches_address<5>, kFailed},
    Guarded{"WSAConnectByNameW", Needs::kNetwork, reaches_host<wchar_t, 1>},
    Guarded{"gethostbyname", Needs::kNetwork, reaches_host<char, 0>},
    Guarded{"getaddrinfo", Needs::kNetwork, reaches_host<char, 0>, WSAEACCES},
    Guarded{"GetAddrInfoW", Needs::kNetwork, reaches_host<wchar_t, 0>, WSAEACCES},
    Guarded{"GetAddrInfoExW", Needs::kNetwork, reaches_host<wchar_t, 0>, WSAEACCES},
    Guarded{"WinHttpConnect", Needs::kNetwork, reaches_host<wchar_t, 1>},
    Guarded{"InternetConnectA", Needs::kNetwork, reaches_host<char, 1>},
    Guarded{"InternetConnectW", Needs::kNetwork, reaches_host<wchar_t, 1>},
    Guarded{"InternetOpenUrlA", Needs::kNetwork, reaches_host<char, 1>},
    Guarded{"InternetOpenUrlW", Needs::kNetwork, reaches_host<wchar_t, 1>},

    Guarded{"CreateProcessA", Needs::kPrograms, starts<char, 0>},
    Guarded{"CreateProcessW", Needs::kPrograms, starts<wchar_t, 0>},
    Guarded{"ShellExecuteA", Needs::kPrograms, starts<char, 2>},
    Guarded{"ShellExecuteW", Needs::kPrograms, starts<wchar_t, 2>},
    Guarded{"WinExec", Needs::kPrograms, starts<char, 0>},
};

// Only those for files are ever called. The others are guarded only where they are refused.
std::array<Function, kGuarded.size()> real_functions;

template <size_t index>
Word guard(Word a, Word b, Word c, Word d, Word e, Word f, Word g) {
  const DWORD earlier_error = GetLastError();
  bool is_allowed = false;
  {
    const heap::Scope ours(heap::Mode::kOff);
    is_allowed = kGuarded[index].is_allowed({a, b, c, d, e, f, g});
  }
  const DWORD refusal = kGuarded[index].needs == Needs::kNetwork ? WSAEACCES : ERROR_ACCESS_DENIED;
  SetLastError(is_allowed ? earlier_error : refusal);
  return is_allowed ? real_functions[index](a, b, c, d, e, f, g) : kGuarded[index].failure;
}

template <size_t... indices>
constexpr std::array<Function, kGuarded.size()> all_guards(std::index_sequence<indices...> /*all*/) {
  return {guard<indices>...};
}

}  // namespace

int apply(const Permissions& permissions, int /*first_own*/, int /*last_own*/) {
  state = new State{{}, permissions.network, {}};
  for (const auto& folder : permissions.folders) {
    if (const auto found = find(to_utf16(folder))) state->folders.push_back(as_folder(*found));
  }
  const Replacements noting = lookups::replacements();
  const auto guards = all_guards(std::make_index_sequence<kGuarded.size()>());
  for (size_t i = 0; i < kGuarded.size(); ++i) {
    const auto& [name, needs, is_allowed, failure] = kGuarded[i];
    if ((needs == Needs::kNetwork && permissions.network) ||
        (needs == Needs::kPrograms && permissions.programs))
      continue;
    void* real = untyped(GetProcAddress(GetModuleHandleW(L"kernel32.dll"), name));
    real_functions[i] = reinterpret_cast<Function>(noting.count(name) != 0 ? noting.at(name) : real);
    state->guards[name] = untyped(guards[i]);
  }
  redirect_everywhere(state->guards);
  return 0;
}

void hook(const LoadedObject& object) {
  if (state != nullptr) object.redirect(state->guards);
}

}  // namespace ortintrospect::confinement
