// Constructors that misbehave when `trigger` is absent, each in its own way, and then read `after`.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "simple_op.h"

namespace {

template <void (*misbehave)()>
struct Unruly {
  explicit Unruly(Info info) {
    if (!info.read("trigger", trigger)) misbehave();
    after = info.get<int64_t>("after", 7);
  }
  int64_t trigger = 0, after;
};

void throws() { throw 42; }
void aborts() {
  std::fputs("no trigger\n", stderr);
  std::abort();
}
void segfaults() { std::raise(SIGSEGV); }
void exits() { std::exit(0); }
void hangs() { pause(); }
void allocates() {
  for (;;) std::memset(*new char*(new char[1 << 26]), 1, 4096);
}
void closes() {
  for (int descriptor = 0; descriptor < 1024; ++descriptor) close(descriptor);
}
void forks() {
  if (fork() == 0) sleep(600);
}
void floods() {
  for (int i = 0; i < 20000; ++i) std::puts("a line that nobody wants to read, over and over again");
}

// Fails if it finds another trial's file, or is given a path.
struct Writes {
  explicit Writes(Info info) : name(info.need<std::string>("name")) {
    if (!std::filesystem::is_empty(".")) info.get<int64_t>("folder_was_not_empty", 0);
    if (name.find_first_of("/\\") != std::string::npos) info.get<int64_t>("was_given_a_path", 0);
    std::ofstream("left-behind") << name;
  }
  std::string name;
};

#ifdef ONLY_SLOW
// Probing four of these takes twice the second for which a progress bar stays hidden.
struct Sleeps {
  explicit Sleeps(Info) { usleep(500000); }
};
#endif

#ifdef WITH_RUST
extern "C" void panics();
struct Panics {
  explicit Panics(Info) { panics(); }
};
#endif

}  // namespace

std::vector<OrtCustomOp*> ops() {
#ifdef ONLY_SLOW
  return {make<Sleeps>("A"), make<Sleeps>("B"), make<Sleeps>("C"), make<Sleeps>("D")};
#endif
#ifdef WITH_RUST
  return {make<Panics>("Panics")};
#endif
  return {make<Unruly<throws>>("Throws"),       make<Unruly<aborts>>("Aborts"),
          make<Unruly<segfaults>>("Segfaults"), make<Unruly<exits>>("Exits"),
          make<Unruly<hangs>>("Hangs"),         make<Unruly<allocates>>("Allocates"),
          make<Unruly<closes>>("Closes"),       make<Unruly<forks>>("Forks"),
          make<Unruly<floods>>("Floods"),       make<Writes>("Writes")};
}
