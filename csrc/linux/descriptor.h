// A file descriptor that is closed with its owner.
#pragma once

#include <unistd.h>

namespace ortintrospect {

class Descriptor {
 public:
  explicit Descriptor(long number) : number_(static_cast<int>(number)) {}  // negative if the call failed
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

}  // namespace ortintrospect
