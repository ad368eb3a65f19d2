#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

// What a column's name suggests, and how a job file spells the user's texts.

namespace holdfast {

/// "label", "y" or "species": what a model is often to predict.
bool is_named_like_label(std::string_view name);
/// "label" or "type", but not "y" or "target", which may as well be quantities.
bool is_named_like_class(std::string_view name);
/// "rating" or "num_rooms".
bool is_named_like_quantity(std::string_view name);
/// "area" or "year": it may have another whole number in every row.
bool is_named_like_measure(std::string_view name);
/// "Unnamed: 0" or "level_0", as pandas calls an index that became a column.
bool is_named_like_index(std::string_view name);
/// "user_id", "movieId" or "postcode".
bool is_named_like_id(std::string_view name);
/// "timestamp" or "created_at".
bool is_named_like_date(std::string_view name);

/// A bare TOML key that is not in `taken`, to which it is added.
std::string feature_name(std::string_view key, std::set<std::string>& taken);

/// What a feature's `from` calls `key`; nothing if a job file cannot name it.
std::optional<std::string> name_in_job(std::string_view key);

/// As a TOML string, which is safe in a comment and on a terminal too. `text` is UTF-8.
std::string toml_quoted(std::string_view text);
/// As a TOML list, over several lines if it is long.
std::string toml_list(std::span<const std::string> texts);

}  // namespace holdfast
