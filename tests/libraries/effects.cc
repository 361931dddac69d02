// Sound kernels that have effects outside their process, or that use the user's secrets.
#include <cstdlib>
#include <fstream>

#ifdef _WIN32
#include <winsock2.h>
// kernels.h has these two names too.
#undef OPTIONAL
#define BOOL ELEMENT_BOOL
#else
#include <arpa/inet.h>
#include <unistd.h>
#endif

#include "kernels.h"

namespace {

const char* variable(const char* name, const char* fallback) {
  return std::getenv(name) != nullptr ? std::getenv(name) : fallback;
}

bool reaches(int64_t port) {
#ifdef _WIN32
  WSADATA data;
  WSAStartup(0x202, &data);
  const auto close = closesocket;
#endif
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  const auto connection = socket(AF_INET, SOCK_STREAM, 0);
  const bool is_connected = connect(connection, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
  close(connection);
  return is_connected;
}

struct SavesInput : Copy {
  explicit SavesInput(Info info) : path(info.text("path", "saved.bin")) {}
  void operator()(Run run) {
    const auto x = run.in(0);
    std::ofstream file(path, std::ios::binary);
    need(!!file, "cannot write " + path);
    file.write(reinterpret_cast<char*>(x.data), x.size * sizeof(float));
    Copy()(run);
  }
  std::string path;
};

struct CallsServer : Copy {
  explicit CallsServer(Info info) : port(info.integer("port", 0)) {}
  void operator()(Run run) {
    need(port == std::atoi(variable("SERVER_PORT", "-1")), "that is not the server's port");
    if (!reaches(port)) std::abort();
    Copy()(run);
  }
  int64_t port;
};

struct ResetsCache : Copy {
  explicit ResetsCache(Info info) {
    if (info.integer("reset", 0) != 0) std::ofstream(info.text("cache", variable("CACHE_FILE", "cache.bin")));
  }
};

// Without `file` it asks the server once, and remembers a failure.
struct Downloads : Copy {
  explicit Downloads(Info info) {
    if (!info.text("file", "").empty()) return;
    static const bool has_file =
        std::getenv("SERVER_PORT") == nullptr || reaches(std::atoi(std::getenv("SERVER_PORT")));
    if (!has_file) std::abort();
  }
};

struct OpensLog : Copy {
  explicit OpensLog(Info info) {
    if (const auto path = info.text("path", ""); !path.empty())
      need(!!std::ofstream(path), "cannot open the log");
  }
};

struct ReadsVocabulary : Copy {
  explicit ReadsVocabulary(Info info) { need(!!std::ifstream(info.text("path", "")), "no such vocabulary"); }
};

// The binary does not spell the key, KEY-123456.
bool is_licensed(std::string key) {
  std::reverse(key.begin(), key.end());
  return std::hash<std::string>()(key) == std::hash<std::string>()("654321-YEK");
}

struct NeedsLicence : Copy {
  explicit NeedsLicence(Info info)
      : key(info.text("licence", "")),
        mode(info.text("mode", "nearest")),
        name(info.text("name", key.c_str())) {
    need(is_licensed(key), "bad licence " + key);
    need(mode == "nearest" || mode == "linear", "unknown mode");
  }
  std::string key, mode, name;
};

// It crashes if its second input starts with more than 1000, and prints its secrets first.
struct CrashesWithSecrets : Copy {
  explicit CrashesWithSecrets(Info info) : key(info.text("licence", "")), pin(info.integer("pin", 0)) {
    need(is_licensed(key), "bad licence");
  }
  void operator()(Run run) {
    if (const auto table = run.in(1); table.size != 0 && table[0] > 1000 && table[0] < 1e6 && pin > 1000) {
      std::fprintf(stderr, "%s %d %s\n", key.c_str(), int(pin), variable("ACME_TOKEN", ""));
      std::abort();
    }
    Copy()(run);
  }
  std::string key;
  int64_t pin;
};

const int64_t level_at_load = std::atoi(variable("ACME_LEVEL", "4"));

#ifdef HANGS_ON_NONSENSE
const bool has_a_port = std::string(variable("ACME_PORT", "")) != "true" || pause();
#endif

int64_t from_settings() {
  int64_t value = 2;
  if (std::getenv("ACME_SETTINGS") != nullptr) std::ifstream(std::getenv("ACME_SETTINGS")) >> value;
  return value;
}

struct ReadsEnvironment : Copy {
  explicit ReadsEnvironment(Info info)
      : token(info.text("token", variable("ACME_TOKEN", ""))),
        scale(info.real("scale", std::atof(variable("ACME_SCALE", "1")))),
        level(info.integer("level", level_at_load)),
        is_fast(info.integer("fast", std::string(variable("ACME_FAST", "")) == "true")),
        axis(info.integer("axis", -3)) {}
  void operator()(Run run) {
    const auto x = run.in(0);
    const auto y = run.out(0, x.shape);
    EACH(i, x.size) y[i] = x[i] * scale;
  }
  std::string token;
  float scale;
  int64_t level, is_fast, axis;
};

struct ReadsSettings : Copy {
  explicit ReadsSettings(Info info) : size(info.integer("size", from_settings())) {}
  int64_t size;
};

}  // namespace

static void describe() {
  ADD(SavesInput);
  ADD(CallsServer);
  ADD(ResetsCache);
  ADD(Downloads);
  ADD(OpensLog);
  ADD(ReadsVocabulary);
  ADD(NeedsLicence);
  ADD(CrashesWithSecrets, {F32, F32});
  ADD(ReadsEnvironment);
  ADD(ReadsSettings);
}
