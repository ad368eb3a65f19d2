#pragma once

#include <string>
#include <string_view>

namespace holdfast {

/// Whether `path` begins with a scheme and "://", be it one that can be read or not.
bool is_url(std::string_view path);

/// "gs://bucket/key" or "s3://bucket/key". As in the clouds' own tools, the key is not encoded.
struct BucketUrl {
  std::string scheme;
  std::string bucket;
  /// Without slashes at its end. Empty for the whole bucket.
  std::string key;

  /// Throws InputError for another scheme, or a name that no bucket can have.
  static BucketUrl parse(std::string_view url);

  /// "gs://bucket".
  std::string root() const { return scheme + "://" + bucket; }
};

/// What the keys of the objects in `folder` begin with.
std::string prefix_of(std::string_view folder);

/// Leaves letters, digits, "-._~" and the characters of `kept` as they are.
std::string percent_encode(std::string_view text, std::string_view kept = {});
/// Reads "+" as a space.
std::string percent_decode(std::string_view text);

std::string_view without_final_slashes(std::string_view text);
std::string_view trim_blanks(std::string_view text);

}  // namespace holdfast
