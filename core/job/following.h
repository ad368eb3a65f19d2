#pragma once

#include "core/job/job.h"
#include "core/job/table.h"
#include "core/job/value.h"

namespace holdfast {

/// The keys of `[data]` that are about following.
void describe_following(Table& table, DataSpec& data);

/// Throws InputError for a key of `root` that does not go with the job's `data.follow`.
void check_following(const Value& root, const Job& job);

/// Clears the keys that say how to read a file, if the job follows its data. They may change when
/// it resumes, since only a later segment may show that one is needed.
void forget_reading_keys(Job& job);

/// Throws InputError unless each of `saved`'s followed patterns is in its place in `wanted`, where
/// it may have moved. A segment is known by its pattern's number and its path from there.
void require_same_patterns(const DataSpec& saved, const DataSpec& wanted);

}  // namespace holdfast
