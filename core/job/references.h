#pragma once

#include <set>
#include <string>

#include "core/job/job.h"
#include "core/job/value.h"

namespace holdfast {

/// Gives each layer of a document that has a type and no name the first free one of `dense_1`,
/// `dense_2` and so on. Works on any document, however wrong, so that --set can use the names.
void name_layers(Value& root);

/// Checks that a source with a file for each feature has exactly those. Throws InputError.
void check_sources(const Value& root, const Job& job);

/// Checks the names by which the parts of `job` refer to one another, and fills in those that were
/// left out. `root` is the document that it was read from. Throws InputError.
void resolve_references(const Value& root, Job& job);

/// The names of `layer`, and of all the layers and features that it is made from.
std::set<std::string> ancestors_of(const ModelSpec& model, const std::string& layer);

}  // namespace holdfast
