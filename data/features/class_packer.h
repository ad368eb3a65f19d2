#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "data/features/packer.h"

namespace holdfast {

/// Finds the number of a class by any spelling of it. Any thread may use it.
class ClassIndex {
 public:
  /// Throws InputError if two of the feature's classes are spellings of one value.
  explicit ClassIndex(const FeatureSpec& feature);

  /// Whether the data holds the numbers themselves.
  bool is_numbered() const { return by_name_.empty(); }
  std::optional<std::uint32_t> find(const std::string& text) const;

 private:
  void add(const std::string& name, std::uint32_t number, const FeatureSpec& feature);
  std::optional<double> value_of(const std::string& name) const;

  bool exact_spelling_;
  std::uint32_t count_;
  std::unordered_map<std::string, std::uint32_t> by_name_;
  /// A typed format cannot tell 3.5 from 3.50, and flags are often stored as 0 and 1. Nothing for a
  /// value that several classes have.
  std::map<double, std::optional<std::uint32_t>> by_value_;
};

/// Throws as ClassIndex does. `feature` must outlive the result.
std::unique_ptr<Packer> make_class_packer(const FeatureSpec& feature);

}  // namespace holdfast
