#pragma once

#include <string>

#include "core/base/address.h"
#include "core/base/clock.h"

// The members of a test, and the test itself, talk through files in the working directory.

namespace holdfast {

/// Longer than a test waits, so that only a deadline that is meant to pass does.
inline constexpr Duration kFarAhead = std::chrono::seconds(90);

/// The file appears whole.
void post(const std::string& name, const std::string& text = "");
bool is_posted(const std::string& name);
/// Waits for the file. Throws Error after kFarAhead.
std::string await_post(const std::string& name);

std::string to_note(const Address& address);
Address address_in(const std::string& note);

}  // namespace holdfast
