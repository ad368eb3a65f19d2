#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/address.h"
#include "core/base/ids.h"
#include "core/storage/file_names.h"
#include "core/storage/lease_store.h"
#include "core/storage/term.h"

// Each term has a file, which only one process can create. The newest term holds, whatever any
// clock says: time decides only when it is worth claiming the next. These functions block, any
// thread may call them, and they throw Error.

namespace holdfast {

/// What a term's file says.
struct Lease {
  enum class State : std::uint8_t {
    held,
    /// Its holder is leaving or cut off, so whoever does not hear its master may follow at once.
    offered,
    /// The run is over, and only a new run may follow.
    released
  };

  std::string folder{kLeasesFolder};
  Term term = Term::none;
  State state = State::held;
  /// None if the file cannot be understood, as while it is being rewritten.
  Incarnation holder = Incarnation::none;
  std::string host;
  /// From `own_process_mark`.
  std::string process;
  /// The holder began a run with this term, rather than taking one over.
  bool begins_run = false;
  /// Nothing until the run has begun.
  std::optional<Address> master;
  /// How many supervisors the job has.
  std::uint32_t supervisors = 1;
  /// Zero if it is not known.
  Duration length{};
  std::uint64_t renewals = 0;

  std::string file() const;
  bool operator==(const Lease&) const = default;
};

/// How often a holder renews a lease of this length.
constexpr Duration renewal_interval(Duration length) { return length / 4; }
/// How often a process that misses its master reads a lease of this length, at first.
constexpr Duration lookup_interval(Duration length) { return length / 10; }

/// "`folder`/`term`".
std::string file_of_term(std::string_view folder, Term term);
/// The terms that have a file in `folder`, oldest first.
std::vector<Term> list_terms(const Store& store, std::string_view folder);

/// The newest term's; nothing if there has been none.
std::optional<Lease> read_lease(const Store& store, std::string_view folder = kLeasesFolder);

/// Takes `lease.term`, and removes the files of older ones. False if another has it or a later one.
bool claim_lease(LeaseStore& store, const Lease& lease);

/// The lease that has followed `holder`'s `term`; nothing while that still holds. Throws
/// DirectoryLost if the term has vanished.
std::optional<Lease> later_lease(const Store& store, Term term, Incarnation holder,
                                 std::string_view folder = kLeasesFolder);

/// Writes `lease`, which the caller has claimed, unless `later_lease` finds one to return.
std::optional<Lease> renew_lease(LeaseStore& store, const Lease& lease);

}  // namespace holdfast
