#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "cli/inspect.h"
#include "cli/inspect_profile.h"
#include "data/formats/encoding.h"
#include "data/formats/numbers.h"
#include "data/formats/numpy.h"
#include "data/image.h"
#include "data/patterns.h"

namespace holdfast {
namespace {

using Found = RecordReader::Found;
using Kind = KeyProfile::Kind;

/// Up to this much is read whole. Of more, a sample of about this size is spread over all of it.
constexpr std::uint64_t kSampleBytes = 64 << 20;
constexpr std::size_t kMostFilesRead = 500;
constexpr std::uint64_t kPlacesInFile = 16;
constexpr std::size_t kShownRecords = 3;
constexpr std::size_t kShownValues = 8;
constexpr std::size_t kShownDamage = 3;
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
class Inspection {
 public:
  Inspection(const Files& files, std::span<const ListedFile> found, DataSpec data)
      : files_(files), data_(std::move(data)), is_whole_(found.size() <= kMostFilesRead) {
    const std::size_t count = std::min(found.size(), kMostFilesRead);
    for (std::size_t i = 0; i < count; ++i) sample_.push_back(found[i * found.size() / count]);
    find_keys();

    std::vector<Key> keys;
    keys.reserve(profiles_.size());
    for (const KeyProfile& profile : profiles_) keys.push_back(profile.key);
    read_sample(keys, [&](const Record& record) {
      for (std::size_t i = 0; i < keys.size(); ++i) profiles_[i].add(record.fields[i]);
    });
    proposal_ = propose_features(profiles_, lone_name());

    proposal_.missing.insert(proposal_.missing.begin(), data_.table.missing.begin(),
                             data_.table.missing.end());
    data_.table.missing = proposal_.missing;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (profiles_[i].is_of_table && profiles_[i].is_numeric()) keys[i].use = Key::Use::number;
      warn_of_dressed_numbers(profiles_[i]);
    }
    read_sample(keys, [&](const Record& record) {
      if (first_records_.size() == kShownRecords) return;
      std::vector<std::string>& shown = first_records_.emplace_back();
      for (const Field& field : record.fields) shown.push_back(show_field(field));
    });
  }

  void report(Console& console) const {
    for (const std::string& warning : warnings_) console.complain("warning: " + warning);
    for (const std::string& damage : shown_damage_) console.complain(damage);
    console.say("format: " + description_);
    std::string count = with_commas(records_) + (is_whole_ ? "" : " in a sample");
    if (!is_whole_ && total_) count = fmt::format("{}, and {}", with_commas(*total_), count);
    if (damaged_ > 0) count += fmt::format(", besides {} damaged", with_commas(damaged_));
    console.say("records: " + count);
    if (!why_unsplittable_.empty()) console.say("read from its start only: " + why_unsplittable_);
    if (records_ == 0) return;
    report_keys(console);
    report_proposal(console);
  }

  bool found_damage() const { return damaged_ > 0; }

 private:
  /// The largest file speaks for all.
  void find_keys() {
    const ListedFile& largest = *std::ranges::max_element(sample_, {}, &ListedFile::bytes);
    const DataFile file(files_, "", largest.path);
    const std::unique_ptr<RecordFile> records = open_records(file, data_);
    const FileHead head = read_head(file);
    description_ = records->description();
    why_unsplittable_ = records->why_unsplittable();
    if (sample_.size() == 1) total_ = records->count();
    for (const std::string& warning : records->warnings()) {
      warnings_.push_back(fmt::format("{} {}", file.path(), warning));
    }
    const bool is_of_table = description_.starts_with("CSV") || description_.starts_with("TSV");
    const std::vector<std::string> names = records->keys();
    for (const std::string& name : names) {
      Key key{.name = name, .use = Key::Use::category};
      if (name == "image") key.use = Key::Use::image;
      if (name == "path") key.use = Key::Use::text;
      profiles_.push_back({.key = key, .shape = records->shape(key), .is_of_table = is_of_table});
    }
    answers_to_any_name_ = names.size() == 1 && records->count();

    // An archive's side notes, such as the names of its classes, are not read with its records.
    if (is_numpy(head) && names.size() > 1) {
      std::erase_if(profiles_, [&](const KeyProfile& profile) {
        try {
          records->read({}, {&profile.key, 1});
          return false;
        } catch (const InputError& error) {
          warnings_.emplace_back(error.what());
          return true;
        }
      });
    }
  }

  void warn_of_dressed_numbers(const KeyProfile& profile) {
    if (profile.is_numeric() || 2 * profile.dressed_numbers <= profile.words) return;
    warnings_.push_back(fmt::format("column {} is taken for text, because it holds {}, which {}",
                                    quoted_excerpt(profile.key.name),
                                    quoted_excerpt(profile.first_dressed),
                                    why_not_a_number(profile.first_dressed, DecimalMark::unknown)));
  }

  std::string_view lone_name() const {
    if (!answers_to_any_name_) return {};
    const KeyProfile& only = profiles_.front();
    return only.is_scalar() && only.kind() != Kind::floats ? "label" : "values";
  }

  template <class Take>
  void read_sample(std::span<const Key> keys, Take take) {
    records_ = damaged_ = 0;
    shown_damage_.clear();
    const std::uint64_t share = kSampleBytes / sample_.size();
    for (const ListedFile& found : sample_) {
      const DataFile file(files_, "", found.path);
      const std::unique_ptr<RecordFile> records = open_records(file, data_);
      if (found.bytes <= share || records->count() == 1) {
        read_block(file, *records->read({}, keys), kMostInflation * share, take);
      } else if (!records->why_unsplittable().empty()) {
        read_block(file, *records->read({}, keys), share, take);
      } else {
        is_whole_ = false;
        const std::uint64_t places = std::max<std::uint64_t>(kPlacesInFile / sample_.size(), 1);
        for (std::uint64_t place = 0; place < places; ++place) {
          read_block(file, *records->read({place, places}, keys), share / places, take);
        }
      }
    }
  }

  /// `budget` is in bytes, for which the values that are read stand in.
  template <class Take>
  void read_block(const DataFile& file, RecordReader& reader, std::uint64_t budget, Take& take) {
    constexpr std::uint64_t kBytesOfRecord = 16;
    for (std::uint64_t spent = 0; spent < budget; spent += kBytesOfRecord) {
      const Found found = reader.next(record_);
      if (found == Found::end) return;
      if (found == Found::damage) {
        if (++damaged_ > kShownDamage) continue;
        shown_damage_.push_back(
            fmt::format("{}, {}: {}", file.label(), reader.place(), reader.damage()));
        continue;
      }
      ++records_;
      take(record_);
      for (const Field& field : record_.fields) {
        spent += field.size();
        for (const std::string_view text : field.texts) spent += text.size();
      }
    }
    is_whole_ = false;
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
    console.say(is_whole_ ? "# For the job file. Keep the features that the model needs."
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

  /// A small file is read whole even if it is compressed, within reason.
  static constexpr std::uint64_t kMostInflation = 4;

  const Files& files_;
  DataSpec data_;
  std::vector<ListedFile> sample_;
  bool is_whole_;

  std::string description_;
  std::string why_unsplittable_;
  std::optional<std::uint64_t> total_;
  bool answers_to_any_name_ = false;
  std::vector<std::string> warnings_;
  std::vector<KeyProfile> profiles_;
  Proposal proposal_;

  Record record_;
  std::uint64_t records_ = 0;
  std::uint64_t damaged_ = 0;
  std::vector<std::string> shown_damage_;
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
  const Matches matches = find_files(files, "inspect", data.train);
  if (!matches.problems.empty()) throw InputError(matches.problems.front());
  if (matches.files.front().path != data.train.patterns.front()) describe_files(matches, console);
  const Inspection inspection(files, matches.files, data);
  inspection.report(console);
  return !inspection.found_damage();
}

}  // namespace holdfast
