// One call of a kernel's constructor or of a shape function. What it asks for goes to the journal.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "foreign.h"
#include "snapshot.h"

namespace ortintrospect {

struct TrialOptions {
  uint8_t fill;         // what uninitialised memory holds
  bool snapshot;        // take one of the kernel
  bool call_sites;      // note where each question comes from, and the values that lie around it
  std::string watched;  // note what these bytes are compared with
};

// How api/ answers where releases of ORT differ. Python has the table of those, and sets this.
struct ApiQuirks {
  bool counts_nul = false;            // after a string that ReadOpAttr writes
  bool checks_sizes = false;          // SetDimensions refuses those below -1
  std::set<std::string> missing_ops;  // CreateOp refuses these, each as the journal describes it
};

ApiQuirks& api_quirks();

struct Constructed {
  std::optional<Failure> failure;
  bool is_null = false;
  std::vector<Part> snapshot;
};

struct Inferred {
  std::optional<Failure> failure;
  std::vector<std::optional<OrtTensorTypeAndShapeInfo>> outputs;
};

// The kernel lives until `destroy_kernel`, so that a faulty destructor does not cost the result.
Constructed construct(const OrtCustomOp* op, OrtKernelInfo node, const TrialOptions& options);
void destroy_kernel();

Inferred infer_shapes(const OrtCustomOp* op, const OrtKernelInfo& node, const TrialOptions& options);

// For api/ and exceptions.h, during a trial.
void note_throw_site();
void note_failure_site();
void note_call_site();
void note_held(const void* out, size_t size);  // in the out-parameter for an absent attribute
void note_passed_on(std::string value);

}  // namespace ortintrospect
