#pragma once

#include <string>

// A module is a shared library of the project that needs what a host may lack, such as CUDA. It is
// looked for as any library is: in LD_LIBRARY_PATH, and then where it was built or installed. Once
// loaded it stays, so whatever it makes may live as long as the process.

namespace holdfast {

/// The address of `symbol` in libholdfast_`name`.so. Throws Error, with the loader's reason.
void* find_in_module(const std::string& name, const std::string& symbol);

/// As `find_in_module`, for an `extern "C"` function of the given type. The function may throw the
/// project's errors.
template <class Function>
Function& module_function(const std::string& name, const std::string& symbol) {
  return *reinterpret_cast<Function*>(find_in_module(name, symbol));
}

/// Whether NVIDIA's driver is installed. Asking first saves loading CUDA's large libraries in vain.
bool has_nvidia_driver();

}  // namespace holdfast
