// The recording OrtApi. The calls that it answers are in api/, a file for each family.
#pragma once

#include <cstdint>
#include <vector>

#include "abi.h"

extern "C" [[gnu::visibility("default")]] const OrtApiBase* OrtGetApiBase();

namespace ortintrospect {

const OrtApi* recording_api();

// Claim to be release 1.`minor`. If `strictly`, refuse later API versions as that release does.
void emulate_release(uint32_t minor, uint32_t patch, bool strictly);

// Empty the journal. It notes each function the first time that it is called after this.
void start_recording();

// Every domain that the library has made, whether or not it added it to the session options.
std::vector<const OrtCustomOpDomain*>& created_domains();

}  // namespace ortintrospect
