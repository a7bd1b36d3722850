// The parts of the module. Their arrays are aligned, with strides of whole elements.
#pragma once

#include <nanobind/nanobind.h>

namespace calipers::python {

void DefineDistances(nanobind::module_& module);
void DefineSearches(nanobind::module_& module);
void DefineReductions(nanobind::module_& module);
void DefineElementwise(nanobind::module_& module);

}  // namespace calipers::python
