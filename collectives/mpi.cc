#include <dlfcn.h>
#include <fmt/core.h>

#include <utility>

#include "collectives/mpi/module.h"
#include "core/base/error.h"
#include "core/base/module.h"

namespace holdfast {
namespace {

/// Open MPI 4.1 and 5 share this name and its interface.
constexpr const char* kMpiLibrary = "libmpi.so.40";

decltype(holdfast_mpi_start)& load_mpi(const std::filesystem::path& prefix) {
  for (const char* folder : {"lib", "lib64"}) {
    // The module is then bound to this one, since the loader goes by the name within the file.
    if (!prefix.empty() && ::dlopen((prefix / folder / kMpiLibrary).c_str(), RTLD_NOW) != nullptr)
      break;
  }
  try {
    auto& start = module_function<decltype(holdfast_mpi_start)>("mpi", "holdfast_mpi_start");
    // Open MPI's plugins may look for its symbols among the global ones.
    ::dlopen(kMpiLibrary, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
    return start;
  } catch (const Error& error) {
    throw InputError(
        fmt::format("under mpirun Holdfast needs the {} of Open MPI 4.1 or 5; install it, or add "
                    "its folder to LD_LIBRARY_PATH ({})",
                    kMpiLibrary, error.what()));
  }
}

}  // namespace

std::unique_ptr<MpiSession> start_mpi(const std::filesystem::path& prefix, bool for_channels) {
  std::unique_ptr<MpiSession> made;
  load_mpi(prefix)(for_channels, made);
  return made;
}

std::unique_ptr<MpiChannel> open_mpi_channel(MpiChannel::Receiver receiver) {
  std::unique_ptr<MpiChannel> made;
  module_function<decltype(holdfast_mpi_open_channel)>("mpi", "holdfast_mpi_open_channel")(
      std::move(receiver), made);
  return made;
}

}  // namespace holdfast
