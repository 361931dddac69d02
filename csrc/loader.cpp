#include "loader.h"

#include <algorithm>
#include <array>
#include <set>

#include "comparisons.h"
#include "confinement.h"
#include "journal.h"
#include "linker.h"
#include "lookups.h"
#include "segments.h"
#include "table.h"
#include "trial.h"

namespace ortintrospect {
namespace {

constexpr size_t kMostFactories = 4;    // the room that ORT gives
constexpr size_t kSpareFactories = 60;  // for a plugin that takes no notice
constexpr size_t kMostFactoryDomains = 100'000;
constexpr uint32_t kFactoryVersionFrom = 23;
constexpr uint32_t kFactoryDomainsFrom = 24;

void watch(const LoadedObject& object) {
  static std::set<uintptr_t> watched;
  if (!watched.insert(object.tables).second) return;
  heap::hook(object);
  comparisons::hook(object);
  object.redirect(lookups::replacements());
  confinement::hook(object);
  exceptions::hook(object);
  for (const auto& segment : object.segments) {
    if (!segment.writable) library_constants().push_back(segment);
  }
}

std::optional<std::string> text_from(const OrtEpFactory* factory,
                                     const char* (*getter)(const OrtEpFactory*)) {
  const char* text = getter != nullptr ? getter(factory) : nullptr;
  return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

std::vector<std::string> null_callbacks(const OrtEpFactory& factory) {
  std::vector<std::string> names;
  if (factory.GetName == nullptr) names.emplace_back("GetName");
  if (factory.GetVendor == nullptr) names.emplace_back("GetVendor");
  if (factory.GetSupportedDevices == nullptr) names.emplace_back("GetSupportedDevices");
  if (factory.CreateEp == nullptr) names.emplace_back("CreateEp");
  if (factory.ReleaseEp == nullptr) names.emplace_back("ReleaseEp");
  if (factory.ort_version_supported < kFactoryVersionFrom) return names;  // The struct may end here.
  if (factory.GetVendorId == nullptr) names.emplace_back("GetVendorId");
  if (factory.GetVersion == nullptr) names.emplace_back("GetVersion");
  if (factory.CreateDataTransfer == nullptr) names.emplace_back("CreateDataTransfer");
  return names;
}

OrtStatus* read_factory(OrtEpFactory* source, Factory& factory) {
  if (source == nullptr) return make_status(ORT_FAIL, "a factory is null");
  factory.api_version = source->ort_version_supported;
  factory.null_callbacks = null_callbacks(*source);
  factory.name = text_from(source, source->GetName);
  factory.vendor = text_from(source, source->GetVendor);
  if (factory.api_version >= kFactoryVersionFrom) factory.version = text_from(source, source->GetVersion);
  if (factory.api_version < kFactoryDomainsFrom || source->GetNumCustomOpDomains == nullptr ||
      source->GetCustomOpDomains == nullptr) {
    return nullptr;
  }
  size_t count = 0;
  if (auto* status = source->GetNumCustomOpDomains(source, &count); status != nullptr || count == 0) {
    return status;
  }
  if (count > kMostFactoryDomains)
    return make_status(ORT_FAIL, "a factory claims an absurd number of domains");
  std::vector<OrtCustomOpDomain*> domains(count);
  auto* status = source->GetCustomOpDomains(source, domains.data(), count);
  factory.domains.assign(domains.begin(), domains.end());
  return status;
}

}  // namespace

Library::Library(const std::string& path) : name_(linker::file_name(path)) {
  const size_t loaded_before = loaded_objects().size();
  handle_ = linker::open(path);
  const uintptr_t own_tables = linker::tables_of(handle_);
  auto objects = loaded_objects();
  // Windows loads the dependencies in any order, and their segments must have the same numbers in each
  // process.
  const auto added = objects.begin() + static_cast<ptrdiff_t>(std::min(loaded_before, objects.size()));
  std::sort(added, objects.end(), [&](const LoadedObject& one, const LoadedObject& other) {
    return std::pair(one.tables != own_tables, one.path) < std::pair(other.tables != own_tables, other.path);
  });
  for (auto object = objects.begin(); object != objects.end(); ++object) {
    const bool is_the_library = object->tables == own_tables;  // An import may have loaded it already.
    if (is_the_library) needed_ = object->needed();
    if (is_the_library || object >= added) {
      watch(*object);
      // It has loaded only because we export the symbol.
      if (!exports("OrtGetApiBase") && object->needs_global("OrtGetApiBase"))
        journal::note("unlinked", object->path);
    } else if (object->is_runtime()) {
      heap::hook(*object);
      comparisons::hook(*object);
      object->redirect(lookups::replacements());
      confinement::hook(*object);
    }
  }
}

bool Library::exports(const std::string& symbol) const {
  return linker::find_export(handle_, symbol) != nullptr;
}

Registration Library::register_ops(const std::string& entry) const {
  auto* options = new OrtSessionOptions;  // never freed: libraries keep the pointer for their constructors
  auto failure = register_on(options, entry);
  return {std::move(failure), options->domains, {}};
}

std::optional<Failure> Library::register_on(OrtSessionOptions* options, const std::string& entry) const {
  const auto function = reinterpret_cast<RegisterCustomOpsFn>(linker::find_export(handle_, entry));
  return call_foreign(heap::Mode::kQuarantine, [&] { return function(options, OrtGetApiBase()); });
}

Registration Library::create_factories(const std::string& entry) const {
  static constexpr OrtLogger logger;
  const auto function = reinterpret_cast<CreateEpApiFactoriesFn>(linker::find_export(handle_, entry));
  Registration result;
  result.failure = call_foreign(heap::Mode::kQuarantine, [&] {
    std::array<OrtEpFactory*, kMostFactories + kSpareFactories> made{};
    size_t count = 0;
    // A factory may take the name under which it is registered as its own.
    auto* status = function(name_.c_str(), OrtGetApiBase(), &logger, made.data(), kMostFactories, &count);
    if (status == nullptr && (count > kMostFactories || made[kMostFactories] != nullptr)) {
      return make_status(ORT_FAIL, "it gives more factories than the 4 that ONNX Runtime has room for");
    }
    for (size_t i = 0; status == nullptr && i < count; ++i) {
      status = read_factory(made[i], result.factories.emplace_back());
    }
    return status;
  });
  for (const auto& factory : result.factories) {
    for (const auto* domain : factory.domains) {  // factories for several devices may share a domain
      if (std::count(result.added.begin(), result.added.end(), domain) == 0) result.added.push_back(domain);
    }
  }
  return result;
}

}  // namespace ortintrospect
