// Tells ThreadSanitizer of the ordering that the prebuilt libraries provide, which it cannot see.
#include <dlfcn.h>
#include <oneapi/tbb/global_control.h>
#include <sanitizer/tsan_interface.h>

#include <atomic>

#include "absl/synchronization/blocking_counter.h"

namespace {

// oneTBB's hand-overs cannot be told, so each CPU kernel keeps to the thread that calls it.
const tbb::global_control no_workers(tbb::global_control::max_allowed_parallelism, 1);

#define COUNTER_SYMBOL(name) \
  "_ZN4absl12" ABSL_INTERNAL_TOKEN_STR(ABSL_OPTION_INLINE_NAMESPACE_NAME) "15BlockingCounter" name

template <class Result, class... Pointers>
Result CallLibrary(const char* symbol, Pointers... arguments) {
  return reinterpret_cast<Result (*)(Pointers...)>(dlsym(RTLD_NEXT, symbol))(arguments...);
}

}  // namespace

// These stand in front of the libraries' own.
bool absl::BlockingCounter::DecrementCount() {
  __tsan_release(this);
  return CallLibrary<bool>(COUNTER_SYMBOL("14DecrementCountEv"), this);
}

void absl::BlockingCounter::Wait() {
  CallLibrary<void>(COUNTER_SYMBOL("4WaitEv"), this);
  __tsan_acquire(this);
}

// A std::latch may make its last, acquiring load in here.
auto std::__detail::__wait_impl(const void* address, __wait_args_base& arguments)
    -> __wait_result_type {
  const auto result = CallLibrary<__wait_result_type>(
      "_ZNSt8__detail11__wait_implEPKvRNS_16__wait_args_baseE", address, &arguments);
  __tsan_acquire(const_cast<void*>(address));
  return result;
}

// What these libraries themselves copy and free is ordered by atomics of their own.
extern "C" const char* __tsan_default_suppressions() {
  return "called_from_lib:libabsl_cord.so\n"
         "called_from_lib:libabsl_cord_internal.so\n"
         "called_from_lib:libabsl_status.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libgrpc.so\n";
}
