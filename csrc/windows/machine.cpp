#include "machine.h"

#include <algorithm>
#include <string_view>

#include "windows/system.h"

namespace ortintrospect::machine {
namespace {

constexpr uint64_t kTicksPerSecond = 10'000'000;  // of a FILETIME

int processor_count = 0;
uint64_t milliseconds_back = 0;  // of the time since the start
bool counted = false;

void on_file_time(FILETIME* out) {
  GetSystemTimePreciseAsFileTime(out);
  const uint64_t ticks =
      ((uint64_t{out->dwHighDateTime} << 32U) | out->dwLowDateTime) - (kSecondsBack * kTicksPerSecond);
  *out = {static_cast<DWORD>(ticks), static_cast<DWORD>(ticks >> 32U)};
}

void on_calendar_time(SYSTEMTIME* out) {
  FILETIME now{};
  on_file_time(&now);
  FileTimeToSystemTime(&now, out);
}

uint64_t on_tick_count() { return GetTickCount64() - milliseconds_back; }

BOOL on_performance_counter(LARGE_INTEGER* out) {
  LARGE_INTEGER frequency{};
  QueryPerformanceFrequency(&frequency);
  QueryPerformanceCounter(out);
  out->QuadPart -= static_cast<int64_t>(milliseconds_back / 1000) * frequency.QuadPart;
  return TRUE;
}

DWORD on_processor_count() {
  counted = true;
  return processor_count;
}

// Never the processor that this thread runs on, unless there is to be only one.
DWORD on_processor_number() { return on_processor_count() - 1; }

DWORD_PTR processor_mask() { return ~DWORD_PTR{0} >> (64 - std::min<DWORD>(on_processor_count(), 64)); }

void on_system_info(SYSTEM_INFO* out) {
  GetSystemInfo(out);
  out->dwNumberOfProcessors = on_processor_count();
  out->dwActiveProcessorMask = processor_mask();
}

BOOL on_affinity(HANDLE /*process*/, DWORD_PTR* allowed, DWORD_PTR* all) {
  *allowed = *all = processor_mask();
  return TRUE;
}

// For the list of cores and caches, no answer is another answer.
BOOL on_topology() {
  counted = true;
  SetLastError(ERROR_NOT_SUPPORTED);
  return FALSE;
}

BOOL on_memory_status(MEMORYSTATUSEX* out) {
  if (GlobalMemoryStatusEx(out) == 0) return FALSE;
  out->ullTotalPhys /= 2;
  out->ullAvailPhys /= 2;
  return TRUE;
}

template <typename Character>
BOOL on_computer_name(Character* out, DWORD* size) {
  constexpr std::string_view kName = "elsewhere";
  const bool fits = *size > kName.size();
  *size = kName.size() + (fits ? 0 : 1);
  if (fits) *std::copy(kName.begin(), kName.end(), out) = 0;
  if (!fits) SetLastError(ERROR_BUFFER_OVERFLOW);
  return fits ? TRUE : FALSE;
}

}  // namespace

void emulate(int processors, const void* spared) {
  if (milliseconds_back == 0) milliseconds_back = GetTickCount64() / 2;
  processor_count = processors;
  const Replacements replacements{
      {"GetSystemTimeAsFileTime", untyped(on_file_time)},
      {"GetSystemTimePreciseAsFileTime", untyped(on_file_time)},
      {"GetSystemTime", untyped(on_calendar_time)},
      {"GetLocalTime", untyped(on_calendar_time)},
      {"GetTickCount", untyped(on_tick_count)},
      {"GetTickCount64", untyped(on_tick_count)},
      {"QueryPerformanceCounter", untyped(on_performance_counter)},
      {"GetSystemInfo", untyped(on_system_info)},
      {"GetNativeSystemInfo", untyped(on_system_info)},
      {"GetActiveProcessorCount", untyped(on_processor_count)},
      {"GetMaximumProcessorCount", untyped(on_processor_count)},
      {"GetCurrentProcessorNumber", untyped(on_processor_number)},
      {"GetProcessAffinityMask", untyped(on_affinity)},
      {"GetLogicalProcessorInformation", untyped(on_topology)},
      {"GetLogicalProcessorInformationEx", untyped(on_topology)},
      {"GlobalMemoryStatusEx", untyped(on_memory_status)},
      {"GetComputerNameA", untyped(on_computer_name<char>)},
      {"GetComputerNameW", untyped(on_computer_name<wchar_t>)},
  };
  redirect_everywhere(replacements, spared);
}

bool processors_were_counted() { return counted; }

}  // namespace ortintrospect::machine
