#pragma once

#include <optional>
#include <string_view>

#include "core/storage/store.h"

namespace holdfast {

/// A Store with what a lease needs. It asks for no file locks, which some mounts keep to one host.
class LeaseStore : public Store {
 public:
  /// Makes a file unless it exists. Of all who race, one gets true; their texts must differ.
  virtual bool create(std::string_view name, std::string_view text) = 0;
  /// Gives a file from `create` another text of the same length. That needs no free space, but a
  /// reader may see parts of both.
  virtual void rewrite(std::string_view name, std::string_view text) = 0;

  /// How long a lease lasts here without a renewal.
  virtual Duration lease_length() const = 0;
  /// The time since the file was written, to a second. Nothing unless one clock can tell.
  virtual std::optional<Duration> age(std::string_view /*name*/) const { return std::nullopt; }
};

}  // namespace holdfast
