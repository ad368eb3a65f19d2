#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/job/value.h"
#include "include/holdfast/holdfast.h"

namespace holdfast {

/// Answers the user's questions from a job's `options`, and remembers them. All that it throws is
/// InputError, "SUBJECT: complaint".
class CustomOptions final : public api::Options {
 public:
  CustomOptions(std::string_view json, std::string_view subject);

  bool has(std::string_view key) override;
  bool flag(std::string_view key) override;
  std::int64_t integer(std::string_view key) override;
  double number(std::string_view key) override;
  std::string text(std::string_view key) override;
  std::vector<std::int64_t> integers(std::string_view key) override;
  std::vector<double> numbers(std::string_view key) override;

  /// Refuses a key that nobody has asked for.
  void require_all_read() const;

 private:
  const Value& required(std::string_view key);
  std::vector<std::string> unread() const;

  Value table_;
  std::vector<std::string> asked_;
};

}  // namespace holdfast
