// Keeping foreign code from the user's files and from the network. It guards against accidents, and is no
// sandbox. Each refusal goes to the journal as `blocked`. docs/confinement.md has the rules.
#pragma once

#include <string>
#include <vector>

#include "segments.h"

namespace ortintrospect::confinement {

struct Permissions {
  std::vector<std::string> folders;  // that may be written to: absolute, and without links
  bool network = false;
  bool programs = false;  // Those that cannot be confined may be started, or written to.
};

// Confines this process for good, with its threads and all that it starts from now on.
// The descriptors from `first_own` to `last_own` lead to the host. A confined process may be unable to take
// them back from there, so this gives the id of a thread that keeps copies of them, or 0.
int apply(const Permissions& permissions, int first_own, int last_own);

// For an object that is loaded after `apply`, once its other calls have been redirected.
void hook(const LoadedObject& object);

}  // namespace ortintrospect::confinement
