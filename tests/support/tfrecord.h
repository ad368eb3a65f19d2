#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Writes TFRecord files without any of the code that reads them.

namespace holdfast {

std::string varint(std::uint64_t number);
/// A length-delimited protobuf field.
std::string delimited(int field, std::string_view bytes);

// Each is a Feature.
std::string float_list(const std::vector<float>& values);
std::string int_list(const std::vector<std::int64_t>& values);
std::string bytes_list(const std::vector<std::string>& values);

// Each is an example with one key. Joined end to end, they are an example with them all.
std::string keyed(std::string_view key, std::string_view feature);
std::string keyed_steps(std::string_view key, const std::vector<std::string>& features);

std::string framed(std::string_view payload);

}  // namespace holdfast
