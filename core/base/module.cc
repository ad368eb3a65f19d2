#include "core/base/module.h"

#include <dlfcn.h>

#include "core/base/error.h"

namespace holdfast {

void* find_in_module(const std::string& name, const std::string& symbol) {
  const std::string file = "libholdfast_" + name + ".so";
  void* module = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = module != nullptr ? ::dlsym(module, symbol.c_str()) : nullptr;
  if (address == nullptr) throw Error("the module " + file + " cannot be loaded: " + ::dlerror());
  return address;
}

bool has_nvidia_driver() { return ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr; }

}  // namespace holdfast
