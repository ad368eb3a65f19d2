#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/base/file_descriptor.h"

namespace holdfast {

/// A port of 127.0.0.1 on which a job may listen, and that the kernel gives to nobody else.
class ReservedPort {
 public:
  /// Throws Error.
  ReservedPort();

  std::uint16_t number() const;
  std::string address() const;

 private:
  FileDescriptor socket_;
};

/// A cluster on loopback, as a platform would describe it to each of its tasks.
class TfCluster {
 public:
  /// By task type, how many there are.
  explicit TfCluster(const std::map<std::string, int>& counts, std::string host = "127.0.0.1");

  /// "TF_CONFIG='...' ", to put before a command. `more` is JSON members, each after a comma.
  std::string task(const std::string& type, int index = 0, const std::string& more = "") const;
  std::uint16_t port(const std::string& type, int index = 0) const;

 private:
  std::string host_;
  std::map<std::string, std::vector<ReservedPort>> ports_;
};

}  // namespace holdfast
