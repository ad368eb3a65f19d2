#pragma once

#include <filesystem>
#include <string>

namespace holdfast {

/// The text of `file`, less trailing white space. If there is no such file, it is made, with its
/// folders: 64 random hexadecimal digits that only the owner can read. Processes that race all get
/// the same text. Throws Error if the file is empty, or can be neither read nor made.
std::string read_or_create_secret(const std::filesystem::path& file);

}  // namespace holdfast
