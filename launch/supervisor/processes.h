#pragma once

#include <optional>
#include <string>

#include "core/base/address.h"
#include "core/base/ids.h"
#include "core/storage/term.h"

namespace holdfast {

/// How a child ended.
struct Exit {
  Incarnation incarnation = Incarnation::none;
  /// Completes "worker 1 on node3 ...". Nothing if the child ended because the master told it to.
  std::optional<std::string> cause;
};

/// A supervisor's children. Each start leads to one Exit, which the owner of both passes on.
class Processes {
 public:
  virtual ~Processes() = default;

  /// `master` is where that of `term` listens. Throws Error.
  virtual Incarnation start(ReplicaName name, const Address& master, Term term) = 0;
  /// Opens a port for a master, unless one is open. Throws Error.
  virtual Address listen_for_master() = 0;
  /// Does nothing if the child has ended.
  virtual void kill(Incarnation child) = 0;
};

}  // namespace holdfast
