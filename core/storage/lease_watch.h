#pragma once

#include <optional>

#include "core/storage/lease.h"

namespace holdfast {

/// Judges a lease by reading it again and again, on the reader's clock alone. It does no I/O.
class LeaseWatch {
 public:
  /// `usual_length` stands in for a lease that does not say its own.
  explicit LeaseWatch(Duration usual_length) : usual_length_(usual_length) {}

  /// Takes what a read has found, which began at `asked` and ended at `answered`.
  void see(const Lease& lease, Instant asked, Instant answered);

  /// The last read found something else than the one before, so a holder is at work.
  bool has_just_changed() const { return has_just_changed_; }
  /// For how long the lease has surely been as it is, and for how long its term has lasted.
  Duration unchanged_for() const { return asked_ - changed_; }
  Duration term_seen_for() const { return asked_ - term_began_; }
  Duration length() const;
  bool has_lapsed() const { return unchanged_for() >= length(); }
  /// For how long a lease must be unchanged to show that no other supervisor will take over.
  Duration time_to_succeed() const;

 private:
  Duration usual_length_;
  std::optional<Lease> last_;
  bool has_just_changed_ = false;
  Instant asked_;
  Instant changed_;
  Instant term_began_;
};

/// Whether another supervisor could take over from the holder of `lease`. Throws Error.
bool may_have_successor(const Store& store, const Lease& lease);

/// The lease of the job that is running in `store`, if one is. It needs only read access, and is
/// for reports, never for taking over. It blocks until it can tell: for a renewal from another
/// machine, or for a successor to a holder that has died. Throws Error.
std::optional<Lease> live_lease(const LeaseStore& store);

}  // namespace holdfast
