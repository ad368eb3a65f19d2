#include "data/features/label_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/value.h"
#include "data/formats/encoding.h"
#include "data/formats/proto_text.h"
#include "data/limits.h"

namespace holdfast {
namespace {

using Type = ProtoField::Type;

std::string read_text(const DataFile& file, std::string_view encoding) {
  if (file.size() > kMaxLabelMapBytes) {
    file.refuse(fmt::format("has {}, and the limit for a label map is {} MiB",
                            in_bytes(file.size()), kMaxLabelMapBytes >> 20));
  }
  std::string bytes(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  std::string text = decode_text(bytes, encoding, file.label(),
                                 "Save it as UTF-8, or name its encoding in data.encoding");
  if (text.find('\0') != std::string::npos) {
    file.refuse("is binary, or UTF-16 without a byte order mark: save it as UTF-8");
  }
  return text;
}

/// One item of a label map. `item` and `origin` must outlive it.
class Item {
 public:
  Item(const ProtoField& item, std::string_view origin) : item_(item), origin_(origin) {
    if (item.name != "item" || item.type != Type::message) {
      refuse(item,
             fmt::format("expected item {{ id: 1 name: 'cat' }}, not {}", in_quotes(item.name)));
    }
    // Its items would be passed over as unknown fields.
    if (const ProtoField* inner = find("item")) refuse(*inner, "an item is inside another");
  }

  Label read() const {
    Label label{.id = id(), .name = text("name"), .display_name = text("display_name")};
    if (label.name.empty()) label.name = label.display_name;
    if (label.name.empty()) refuse(item_, "this item has no name");
    if (label.id == 0 && label.name != "background" && label.display_name != "background") {
      refuse(item_, fmt::format("{} has the id 0, which is only for 'background'; classes count "
                                "from 1",
                                in_quotes(label.name)));
    }
    return label;
  }

 private:
  [[noreturn]] void refuse(const ProtoField& field, std::string_view complaint) const {
    refuse_line(origin_, field.line, complaint);
  }

  const ProtoField* find(std::string_view name) const {
    const ProtoField* found = nullptr;
    for (const ProtoField& field : item_.fields) {
      if (field.name != name) continue;
      if (found != nullptr) refuse(field, fmt::format("an item has a second {}", name));
      found = &field;
    }
    return found;
  }

  std::int64_t id() const {
    const ProtoField* field = find("id");
    if (field == nullptr) refuse(item_, "this item has no id");
    const std::string_view digits = field->value;
    std::int32_t id = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), id);
    // To protobuf, 010 is eight.
    const bool is_padded = digits.size() > 1 && digits.starts_with('0');
    if (error != std::errc() || end != digits.end() || id < 0 || is_padded) {
      refuse(*field, fmt::format("an id is a whole number from 1, without leading zeros, not {}",
                                 in_quotes(digits)));
    }
    return id;
  }

  std::string text(std::string_view name) const {
    const ProtoField* field = find(name);
    if (field == nullptr) return {};
    if (field->type != Type::text) refuse(*field, fmt::format("a {} is written in quotes", name));
    if (!is_valid_utf8(field->value)) refuse(*field, fmt::format("this {} is not UTF-8", name));
    return field->value;
  }

  const ProtoField& item_;
  std::string_view origin_;
};

/// The learnt names, as core/job/features.h describes them. A display name that could mean two
/// classes is left out.
Learnt spellings_of(std::span<const Label> labels) {
  std::map<std::string_view, int> uses;
  for (const Label& label : labels) {
    ++uses[label.name];
    ++uses[label.display_name];
  }
  const auto has_two = [&](const Label& label) {
    return !label.display_name.empty() && uses[label.display_name] == 1;
  };
  Learnt learnt;
  const auto add = [&](const std::string& spelling, std::int64_t id) {
    learnt.names.push_back(spelling);
    learnt.ids.push_back(id);
  };
  for (const Label& label : labels) add(has_two(label) ? label.display_name : label.name, label.id);
  for (const Label& label : labels) {
    if (has_two(label)) add(label.name, label.id);
  }
  return learnt;
}

std::string spelling_at(const Learnt& learnt, std::size_t index) {
  if (index >= learnt.names.size()) return "nothing";
  return fmt::format("{} with the id {}", in_quotes(learnt.names[index]), learnt.ids[index]);
}

}  // namespace

std::vector<Label> read_label_map(const DataFile& file, std::string_view encoding) {
  const std::string origin = file.label();
  std::vector<Label> labels;
  std::map<std::string, std::size_t> lines;
  for (const ProtoField& item : parse_proto_text(read_text(file, encoding), origin)) {
    Label label = Item(item, origin).read();
    const auto require_new = [&](std::string what, const std::string& shown) {
      const auto [first, is_new] = lines.emplace(std::move(what), item.line);
      if (is_new) return;
      refuse_line(origin, item.line,
                  fmt::format("the item on line {} has {} already", first->second, shown));
    };
    require_new(fmt::format("id {}", label.id), fmt::format("the id {}", label.id));
    require_new("name " + label.name, "the name " + in_quotes(label.name));
    if (label.id > 0) labels.push_back(std::move(label));
  }
  if (labels.empty()) file.refuse("has no class, such as item { id: 1 name: 'cat' }");
  std::ranges::sort(labels, {}, &Label::id);
  return labels;
}

void learn_label_map(const Files& files, std::string_view encoding, FeatureSpec& feature) {
  auto* boxes = std::get_if<BoxesFeature>(&feature.kind);
  if (boxes == nullptr || boxes->label_map.empty()) return;
  if (!feature.learnt) {
    const DataFile file(files, fmt::format("features.{}.label_map", feature.name),
                        boxes->label_map);
    const std::vector<Label> labels = read_label_map(file, encoding);
    if (labels.size() > kMaxBoxClasses) {
      file.refuse(fmt::format("has {} classes, and the limit is {}", with_commas(labels.size()),
                              with_commas(kMaxBoxClasses)));
    }
    if (labels.size() != boxes->count) {
      file.refuse(
          fmt::format("has {} besides the background, but features.{}.count is {}: set it to {}",
                      counted(labels.size(), "item"), feature.name, boxes->count, labels.size()));
    }
    feature.learnt = spellings_of(labels);
  }
  boxes->label_map.clear();
}

void require_same_labels(const Job& saved, const Job& found) {
  for (const FeatureSpec& feature : found.features) {
    const auto* boxes = std::get_if<BoxesFeature>(&feature.kind);
    const auto same = std::ranges::find(saved.features, feature.name, &FeatureSpec::name);
    if (boxes == nullptr || !boxes->label_map.empty() || same == saved.features.end()) continue;
    const Learnt before = same->learnt.value_or(Learnt());
    const Learnt now = feature.learnt.value_or(Learnt());
    for (std::size_t i = 0; i < std::max(before.names.size(), now.names.size()); ++i) {
      if (spelling_at(before, i) == spelling_at(now, i)) continue;
      throw InputError(printable(fmt::format(
          "cannot resume with other classes: features.{}.label_map had {} where it now has {}. "
          "Restore it, or use a new model directory",
          feature.name, spelling_at(before, i), spelling_at(now, i))));
    }
  }
}

}  // namespace holdfast
