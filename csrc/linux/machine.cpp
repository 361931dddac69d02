#include "machine.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <ctime>
#include <system_error>

#include "segments.h"

namespace ortintrospect::machine {
namespace {

int processor_count = 0;
time_t uptime_back = 0;
bool* counted = nullptr;  // in memory that forks share
int (*real_clock_gettime)(clockid_t, timespec*) = nullptr;
long (*real_sysconf)(int) = nullptr;

int on_clock_gettime(clockid_t clock, timespec* now) {
  const int result = real_clock_gettime(clock, now);
  if (result != 0) return result;
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) now->tv_sec -= kSecondsBack;
  if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE || clock == CLOCK_MONOTONIC_RAW ||
      clock == CLOCK_BOOTTIME) {
    now->tv_sec -= uptime_back;
  }
  return 0;
}

int on_timespec_get(timespec* now, int base) { return on_clock_gettime(CLOCK_REALTIME, now) == 0 ? base : 0; }

int on_sysinfo(struct sysinfo* out) {
  const auto result = static_cast<int>(syscall(SYS_sysinfo, out));
  if (result == 0) out->totalram /= 2, out->freeram /= 2, out->uptime -= uptime_back;
  return result;
}

int on_gethostname(char* out, size_t size) { return std::snprintf(out, size, "elsewhere") < 0 ? -1 : 0; }

int on_gettimeofday(timeval* out, void* /*zone*/) {
  timespec now{};
  on_clock_gettime(CLOCK_REALTIME, &now);
  if (out != nullptr) *out = {now.tv_sec, now.tv_nsec / 1000};
  return 0;
}

time_t on_time(time_t* out) {
  timespec now{};
  on_clock_gettime(CLOCK_REALTIME, &now);
  if (out != nullptr) *out = now.tv_sec;
  return now.tv_sec;
}

int on_get_nprocs() {
  *counted = true;
  return processor_count;
}

// Never the processor that this thread runs on, unless there is to be only one.
int on_sched_getcpu() { return on_get_nprocs() - 1; }

pid_t on_getpgid(pid_t /*process*/) { return getpid(); }

long on_sysconf(int name) {
  switch (name) {
    case _SC_NPROCESSORS_ONLN:
    case _SC_NPROCESSORS_CONF:
      return on_get_nprocs();
    case _SC_PHYS_PAGES:
    case _SC_AVPHYS_PAGES:
    case _SC_LEVEL1_DCACHE_SIZE:
    case _SC_LEVEL2_CACHE_SIZE:
    case _SC_LEVEL3_CACHE_SIZE:
      return real_sysconf(name) / 2;
    default:
      return real_sysconf(name);
  }
}

template <typename Thread>
int on_getaffinity(Thread /*thread*/, size_t size, cpu_set_t* set) {
  CPU_ZERO_S(size, set);
  for (int i = 0; i < on_get_nprocs(); ++i) CPU_SET_S(i, size, set);
  return 0;
}

}  // namespace

void emulate(int processors, const void* spared) {
  if (counted == nullptr) {
    void* shared = mmap(nullptr, sizeof(bool), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
    counted = static_cast<bool*>(shared);
    real_clock_gettime = reinterpret_cast<decltype(real_clock_gettime)>(dlsym(RTLD_DEFAULT, "clock_gettime"));
    real_sysconf = reinterpret_cast<decltype(real_sysconf)>(dlsym(RTLD_DEFAULT, "sysconf"));
    timespec uptime{};
    real_clock_gettime(CLOCK_MONOTONIC, &uptime);
    uptime_back = uptime.tv_sec / 2;
  }
  processor_count = processors;
  const Replacements replacements{
      {"clock_gettime", untyped(on_clock_gettime)},
      {"gettimeofday", untyped(on_gettimeofday)},
      {"timespec_get", untyped(on_timespec_get)},
      {"sysinfo", untyped(on_sysinfo)},
      {"gethostname", untyped(on_gethostname)},
      {"time", untyped(on_time)},
      {"get_nprocs", untyped(on_get_nprocs)},
      {"get_nprocs_conf", untyped(on_get_nprocs)},
      {"sched_getcpu", untyped(on_sched_getcpu)},
      {"getpgrp", untyped(getpid)},
      {"getpgid", untyped(on_getpgid)},
      {"getsid", untyped(on_getpgid)},
      {"sysconf", untyped(on_sysconf)},
      {"sched_getaffinity", untyped(on_getaffinity<pid_t>)},
      {"pthread_getaffinity_np", untyped(on_getaffinity<pthread_t>)},
  };
  redirect_everywhere(replacements, spared);
}

bool processors_were_counted() { return counted != nullptr && *counted; }

}  // namespace ortintrospect::machine
