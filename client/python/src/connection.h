// The client's calls, as the Python package makes them. gpuprim/_core.pyi lists them.
#pragma once

#include <nanobind/nanobind.h>

namespace gpuprim::python {

// Adds Connection, connect and last_job to the module.
void BindConnection(nanobind::module_& module);

}  // namespace gpuprim::python
