#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cli/inspect/features.h"
#include "cli/inspect/inspect.h"
#include "cli/inspect/names.h"
#include "cli/inspect/sample.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "data/features/image.h"
#include "data/formats/encoding.h"
#include "data/formats/numbers.h"
#include "data/paths.h"
#include "data/patterns.h"

namespace holdfast {
namespace {

using Kind = KeyProfile::Kind;

constexpr std::size_t kShownRecords = 3;
constexpr std::size_t kShownValues = 8;
constexpr std::size_t kShownKeys = 200;

std::string show_text(std::string_view text) {
  if (is_image(text)) return fmt::format("<image of {}>", counted(text.size(), "byte"));
  return is_valid_utf8(text) ? quoted_excerpt(text)
                             : fmt::format("<{}>", counted(text.size(), "byte"));
}

std::string show_field(const Field& field) {
  if (field.type == Field::Type::absent) return "(missing)";
  std::vector<std::string> values;
  for (std::size_t i = 0; i < std::min(field.size(), kShownValues); ++i) {
    std::string value = field.is_sparse ? fmt::format("{}:", field.indices[i]) : "";
    if (field.type == Field::Type::floats) value += fmt::to_string(field.floats[i]);
    if (field.type == Field::Type::integers) value += fmt::to_string(field.integers[i]);
    if (field.type == Field::Type::texts) value += show_text(field.texts[i]);
    values.push_back(std::move(value));
  }
  if (field.size() == 1 && !field.is_sparse) return values.front();
  if (field.size() > kShownValues) values.push_back(fmt::format("... {} in all", field.size()));
  return fmt::format("[{}]", fmt::join(values, ", "));
}

std::string describe_type(const KeyProfile& profile) {
  constexpr std::array kNames{"empty", "integer", "float", "text", "bytes", "image"};
  std::string name = kNames.at(static_cast<std::size_t>(profile.kind()));
  if (profile.kind() == Kind::empty || profile.is_scalar()) return name;
  if (profile.is_sparse) return "sparse " + name;
  if (profile.shape) return fmt::format("{} {}", name, to_string(*profile.shape));
  const std::string kind = profile.is_sequence ? name + " sequence" : name;
  if (profile.fewest_values == profile.most_values) {
    return fmt::format("{} [{}]", kind, profile.most_values);
  }
  return fmt::format("{} [{} to {}]", kind, profile.fewest_values, profile.most_values);
}

std::string describe_values(const KeyProfile& profile) {
  std::vector<std::string> parts;
  if (profile.is_sparse && profile.most_values > 0) {
    parts.push_back(fmt::format("indices {} to {}", profile.lowest_index, profile.highest_index));
  }
  if (profile.kind() == Kind::integers && profile.least <= profile.most) {
    parts.push_back(fmt::format("{:.0f} to {:.0f}", profile.least, profile.most));
  } else if (profile.kind() == Kind::floats) {
    parts.push_back(fmt::format("{:g} to {:g}", profile.least, profile.most));
  } else if (profile.kind() == Kind::image) {
    parts.push_back(fmt::format("{} high and {} wide{}", profile.image->height,
                                profile.image->width,
                                profile.has_other_sizes ? ", and other sizes" : ""));
  } else if (profile.kind() == Kind::text && profile.distinct.size() <= kShownValues) {
    for (const std::string& text : profile.distinct) parts.push_back(quoted_excerpt(text));
  } else if (profile.kind() == Kind::text) {
    const bool is_full = profile.distinct.size() == KeyProfile::kMostDistinct;
    parts.push_back(fmt::format("{}{} different", with_commas(profile.distinct.size()),
                                is_full ? " or more" : ""));
  }
  if (profile.missing() > 0) parts.push_back(with_commas(profile.missing()) + " missing");
  return fmt::to_string(fmt::join(parts, ", "));
}

/// Reads a sample of some files twice: to learn what their keys hold, and then as a job with the
/// proposed features would.
class DataInspection {
 public:
  DataInspection(const FileSample& sample, DataSpec data)
      : header_(sample.read_header(data)), profiles_(std::move(header_.profiles)) {
    sample.profile(data, profiles_);
    proposal_ = propose_features(profiles_, lone_name());

    proposal_.missing.insert(proposal_.missing.begin(), data.table.missing.begin(),
                             data.table.missing.end());
    data.table.missing = proposal_.missing;
    std::vector<Key> keys;
    for (const KeyProfile& profile : profiles_) {
      keys.push_back(profile.key);
      if (profile.is_of_table && profile.is_numeric()) keys.back().use = Key::Use::number;
      warn_of_dressed_numbers(profile);
    }
    tally_ = sample.read(data, keys, [&](const Record& record) {
      if (first_records_.size() == kShownRecords) return;
      std::vector<std::string>& shown = first_records_.emplace_back();
      for (const Field& field : record.fields) shown.push_back(show_field(field));
    });
  }

  void report(Console& console) const {
    for (const std::string& warning : header_.warnings) console.complain("warning: " + warning);
    for (const std::string& damage : tally_.damage) console.complain(damage);
    console.say("format: " + header_.description);
    std::string count = with_commas(tally_.records) + (tally_.is_whole ? "" : " in a sample");
    if (!tally_.is_whole && header_.count) {
      count = fmt::format("{}, and {}", with_commas(*header_.count), count);
    }
    if (found_damage()) count += fmt::format(", besides {} damaged", with_commas(tally_.damaged));
    console.say("records: " + count);
    if (!header_.why_unsplittable.empty()) {
      console.say("read from its start only: " + header_.why_unsplittable);
    }
    if (tally_.records == 0) return;
    report_keys(console);
    report_proposal(console);
  }

  bool found_damage() const { return tally_.damaged > 0; }

 private:
  void warn_of_dressed_numbers(const KeyProfile& profile) {
    if (profile.is_numeric() || 2 * profile.formatted_numbers <= profile.words) return;
    header_.warnings.push_back(
        fmt::format("column {} is taken for text, because it holds {}, which {}",
                    quoted_excerpt(profile.key.name), quoted_excerpt(profile.first_formatted),
                    why_not_a_number(profile.first_formatted, profile.style)));
  }

  std::string_view lone_name() const {
    if (!header_.answers_to_any_name) return {};
    const KeyProfile& only = profiles_.front();
    return only.is_scalar() && only.kind() != Kind::floats ? "label" : "values";
  }

  void report_keys(Console& console) const {
    const auto shown = std::span(profiles_).first(std::min(profiles_.size(), kShownKeys));
    std::size_t key_width = 3;
    std::size_t type_width = 4;
    for (const KeyProfile& profile : shown) {
      key_width = std::max(key_width, printable(profile.key.name).size());
      type_width = std::max(type_width, describe_type(profile).size());
    }
    const auto row = [&](std::string_view key, std::string_view type, std::string_view values) {
      console.say(
          fmt::format("{:<{}}  {:<{}}  {}", printable(key), key_width, type, type_width, values));
    };
    console.say("");
    row("KEY", "TYPE", "VALUES");
    for (const KeyProfile& profile : shown) {
      row(profile.key.name, describe_type(profile), describe_values(profile));
    }
    if (shown.size() < profiles_.size()) {
      console.say(fmt::format("and {} more", with_commas(profiles_.size() - shown.size())));
    }
    for (std::size_t index = 0; index < first_records_.size(); ++index) {
      console.say("");
      console.say(fmt::format("record {}", index + 1));
      for (std::size_t i = 0; i < shown.size(); ++i) {
        console.say(fmt::format("  {:<{}}  {}", printable(shown[i].key.name), key_width,
                                first_records_[index][i]));
      }
    }
  }

  void report_proposal(Console& console) const {
    console.say("");
    console.say(tally_.is_whole
                    ? "# For the job file. Keep the features that the model needs."
                    : "# For the job file, going by the sample. Keep the features that the "
                      "model needs.");
    if (!proposal_.missing.empty()) {
      std::vector<std::string> words(proposal_.missing.size());
      std::ranges::transform(proposal_.missing, words.begin(), toml_quoted);
      console.say("# This line belongs in [data].");
      console.say(fmt::format("missing = [{}]", fmt::join(words, ", ")));
      console.say("");
    }
    console.say("[features]");
    for (const std::string& line : proposal_.features) console.say(line);
  }

  FileSample::Header header_;
  std::vector<KeyProfile> profiles_;
  Proposal proposal_;
  SampleTally tally_;
  std::vector<std::vector<std::string>> first_records_;
};

void describe_files(const Matches& matches, Console& console) {
  std::uint64_t bytes = 0;
  for (const ListedFile& file : matches.files) bytes += file.bytes;
  console.say(
      fmt::format("files: {}, of {}", with_commas(matches.files.size()), counted(bytes, "byte")));
  if (matches.strays.empty()) return;
  console.say(fmt::format("passed over: {}, such as {}",
                          counted(matches.strays.size(), "empty or stray file"),
                          matches.strays.front()));
}

}  // namespace

bool inspect_data(const Files& files, const DataSpec& data, Console& console) {
  const Matches matches = find_files(files, "inspect", data.train, data);
  if (!matches.problems.empty()) throw InputError(matches.problems.front());
  if (matches.files.front().path != data.train.patterns.front()) describe_files(matches, console);
  for (const std::string& warning : matches.warnings) console.complain("warning: " + warning);
  const auto foreign =
      std::ranges::find(matches.files, ImageName::foreign,
                        [](const ListedFile& file) { return image_name_of(file.path); });
  if (foreign != matches.files.end()) {
    console.complain(printable(
        "warning: only JPEG, PNG and WebP images can be read, and there are others such as " +
        foreign->path));
  }
  const DataInspection inspection(FileSample(files, matches.files), data);
  inspection.report(console);
  return !inspection.found_damage();
}

}  // namespace holdfast
