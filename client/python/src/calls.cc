#include "client/python/src/calls.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cmath>
#include <string_view>

namespace gpuprim::python {
namespace {

nb::handle error_type;  // Never released: daemon threads can outlive the module.

}  // namespace

void ImportErrorType() {
  error_type = nb::getattr(nb::module_::import_("gpuprim._error"), "Error").release();
}

void Raise(const absl::Status& status) {
  const std::string_view text = status.message();
  const nb::object message = nb::steal(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace"));
  const nb::tuple args = nb::make_tuple(absl::StatusCodeToString(status.code()).c_str(), message);
  PyErr_SetObject(error_type.ptr(), args.ptr());
  throw nb::python_error();
}

std::optional<absl::Duration> ToDuration(Seconds seconds) {
  if (!seconds) return std::nullopt;
  if (std::isnan(*seconds)) Raise(absl::InvalidArgumentError("a time in seconds cannot be NaN"));
  return absl::Seconds(*seconds);
}

bool WithoutGil::SignalRaised() {
  // Handlers run on the main thread alone. The others need not stall their transfer for the GIL.
  if (syscall(SYS_gettid) != getpid()) return false;
  Reacquire();
  const bool raised = PyErr_CheckSignals() != 0;
  thread_ = PyEval_SaveThread();
  return raised;
}

void WithoutGil::Reacquire() {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    // An interpreter that is exiting ends its daemon threads here with pthread_exit, and unwinding
    // through C++ frames would abort the process. Wait for the exit, as Python 3.14 itself does.
    for (;;) pause();
  }
}

}  // namespace gpuprim::python
