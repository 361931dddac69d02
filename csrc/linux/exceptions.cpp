#include "exceptions.h"

#include <cxxabi.h>

#include <cstdlib>
#include <exception>
#include <memory>
#include <typeinfo>

#include "trial.h"

namespace ortintrospect::exceptions {
namespace {

std::string current_exception_type() {
  const std::type_info* type = abi::__cxa_current_exception_type();
  if (type == nullptr) return "unknown";
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : type->name();
}

[[noreturn]] void on_throw(void* exception, std::type_info* type, void (*destroy)(void*)) {
  note_throw_site();
  abi::__cxa_throw(exception, type, destroy);
}

}  // namespace

std::optional<std::string> catch_from(heap::Mode mode, const std::function<void()>& call) {
  try {
    const heap::Scope theirs(mode);
    call();
  } catch (const std::exception& error) {
    return error.what();
  } catch (const abi::__forced_unwind&) {  // pthread_exit must be let through
    throw;
  } catch (const char* text) {
    return text != nullptr ? text : "";
  } catch (const std::string& text) {
    return text;
  } catch (...) {
    return "an exception of type " + current_exception_type();
  }
  return std::nullopt;
}

void hook(const LoadedObject& object) {
  if (!object.is_runtime()) object.redirect({{"__cxa_throw", untyped(on_throw)}});
}

}  // namespace ortintrospect::exceptions
