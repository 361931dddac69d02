// Calls are not watched on Windows. The journal gets no `registered` event, so they count as unknown.
#include "api_watch.h"

namespace ortintrospect::api_watch {

void redirect_lookups(const LoadedObject& /*runtime*/) {}

bool overwrite_constants(const LoadedObject& /*runtime*/, const void* /*target*/, const void* /*source*/,
                         size_t /*size*/) {
  return false;
}

}  // namespace ortintrospect::api_watch
