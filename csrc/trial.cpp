#include "trial.h"

#include <cerrno>
#include <memory>

#include "comparisons.h"
#include "journal.h"
#include "op_reader.h"
#include "stack.h"
#include "table.h"
#include "texts.h"

namespace ortintrospect {
namespace {

constexpr size_t kStackFilled = size_t{32} << 10U;
constexpr size_t kStackSearched = size_t{16} << 10U;
constexpr int kMostFrames = 13;
constexpr int kNearFrames = 3;  // of the library: an API wrapper, a helper with a fallback, and its caller
constexpr size_t kNearBytes = 128;

struct Current {
  uintptr_t stack_top = 0;                        // set while call sites are wanted
  uint64_t thrown_at = 0, refused_at = 0;         // each stands for the latest such call's chain of callers
  size_t held_at_throw = 0, held_at_refusal = 0;  // bytes, while call sites are wanted
  std::vector<std::string> passed_on;
  std::unique_ptr<OrtKernelInfo> node;
  void* kernel = nullptr;
  void (*destroy)(void*) = nullptr;
};

thread_local Current* running = nullptr;
Current last;

template <typename Call>
[[gnu::noinline]] std::optional<Failure> run(const TrialOptions& options, Call call) {
  start_recording();
  heap::reset(options.fill);
  heap::note_handle(last.node.get());
  last.passed_on.clear();
  last.thrown_at = last.refused_at = last.held_at_throw = last.held_at_refusal = 0;
  last.stack_top = options.call_sites ? reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) : 0;
  running = &last;
  comparisons::watch(options.watched);
  errno = 0;
  auto failure =
      call_foreign(options.snapshot || options.call_sites ? heap::Mode::kTrack : heap::Mode::kFill, [&] {
        heap::fill_stack(kStackFilled);
        return call();
      });
  if (failure) {
    journal::note("failed", std::to_string(last.thrown_at + (3 * last.refused_at)),
                  std::to_string(last.held_at_throw + last.held_at_refusal));
  }
  if (errno == ENOMEM) journal::note("capped", "memory");
  if (errno == EFBIG || errno == ENOSPC) journal::note("capped", "disk space");
  comparisons::watch({});
  running = nullptr;
  return failure;
}

bool wants_call_sites() { return running != nullptr && running->stack_top != 0; }

// A number that is a default is often an argument of the helper that asks, which keeps it during the call.
void note_near(const stack::Frame& frame) {
  const size_t size = running->stack_top - std::min(frame.locals, running->stack_top);
  std::string locals(std::min(kNearBytes, size), '\0');
  heap::copy_unchecked(locals.data(), reinterpret_cast<const void*>(frame.locals), locals.size());
  journal::note("near", journal::hexadecimal(stack::kept_registers(frame) + locals));
}

// By segment and offset, since the process that reads this may have the library at another address.
// False if the address is not the library's.
bool note_place(std::string_view event, uintptr_t address) {
  for (size_t place = 0; place < library_constants().size(); ++place) {
    if (const auto& segment = library_constants()[place]; segment.holds(address)) {
      journal::note(event, std::to_string(place), std::to_string(address - segment.start));
      return true;
    }
  }
  return false;
}

void note_sites() {
  int frames = 0;
  int library_frames = 0;
  stack::walk([&](const stack::Frame& frame) {
    if (note_place("site", frame.address) && ++library_frames <= kNearFrames) note_near(frame);
    return ++frames < kMostFrames && frame.locals < running->stack_top;
  });
}

// Gives a number that is the same in every process. It tells two checks apart that fail with one message.
uint64_t note_callers() {
  constexpr uint64_t kMixer = 1'000'003;
  uint64_t number = 0;
  for (const void* caller : stack::nearest_callers()) {
    const auto address = reinterpret_cast<uintptr_t>(caller);
    if (wants_call_sites()) note_place("failing", address);
    for (const auto& segment : library_constants()) {
      if (segment.holds(address)) number = (number * kMixer) + (address - segment.start);
    }
  }
  return number;
}

}  // namespace

void note_throw_site() {
  const heap::Scope ours(heap::Mode::kOff);
  if (running != nullptr) running->thrown_at = note_callers();
  if (wants_call_sites()) running->held_at_throw = heap::tracked_bytes();
}

void note_failure_site() {
  if (running != nullptr) running->refused_at = note_callers();
  if (wants_call_sites()) running->held_at_refusal = heap::tracked_bytes();
}

ApiQuirks& api_quirks() {
  static auto* current = new ApiQuirks;
  return *current;
}

Constructed construct(const OrtCustomOp* op, OrtKernelInfo node, const TrialOptions& options) {
  const OrtCustomOp fields = known_fields(op);
  last.node = std::make_unique<OrtKernelInfo>(std::move(node));
  const OrtKernelInfo* info = last.node.get();
  const OrtApi* api = recording_api();
  void* kernel = nullptr;
  Constructed result;
  result.failure = run(options, [&]() -> OrtStatus* {
    if (fields.CreateKernelV2 != nullptr) return fields.CreateKernelV2(op, api, info, &kernel);
    kernel = fields.CreateKernel(op, api, info);
    return nullptr;
  });
  if (result.failure) return result;
  result.is_null = kernel == nullptr;
  last.kernel = kernel;
  last.destroy = fields.KernelDestroy;
  if (options.snapshot) {
    result.snapshot = take_snapshot(kernel);
    for (size_t i = 0; i < last.passed_on.size(); ++i)
      result.snapshot.push_back({i + 1, false, last.passed_on[i]});
  }
  return result;
}

void destroy_kernel() {
  void* kernel = std::exchange(last.kernel, nullptr);
  if (kernel == nullptr || last.destroy == nullptr) return;
  call_foreign(heap::Mode::kOff, [kernel]() -> OrtStatus* {
    last.destroy(kernel);
    return nullptr;
  });
}

Inferred infer_shapes(const OrtCustomOp* op, const OrtKernelInfo& node, const TrialOptions& options) {
  OrtShapeInferContext context{&node, {}, decltype(OrtShapeInferContext::outputs)(node.outputs.size())};
  for (const auto& input : node.inputs) context.inputs.push_back(input.value_or(OrtTensorTypeAndShapeInfo{}));
  const auto function = known_fields(op).InferOutputShapeFn;
  auto failure = run(options, [&] { return function(op, &context); });
  return {std::move(failure), std::move(context.outputs)};
}

void note_call_site() {
  if (!wants_call_sites()) return;
  note_sites();
  // A default is often an argument of the helper that asks, so it lies in the frames above ours.
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  const uintptr_t end = std::min(running->stack_top, here + kStackSearched);
  for (uintptr_t address = here; address + sizeof(void*) <= end; address += sizeof(void*)) {
    const auto text = texts::at(address, end);
    if (text && !text->empty()) journal::note("text", *text);
  }
}

void note_held(const void* out, size_t size) {
  if (!wants_call_sites()) return;
  uint64_t bits = 0;
  std::memcpy(&bits, out, size);
  journal::note("held", std::to_string(bits));
}

void note_passed_on(std::string value) {
  if (running != nullptr) running->passed_on.push_back(std::move(value));
}

}  // namespace ortintrospect
