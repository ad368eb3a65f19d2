#include "core/job/blocks.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/base/text.h"
#include "core/job/layer_schema.h"
#include "core/job/table.h"

namespace holdfast {
namespace {

constexpr std::size_t kMostLayers = 10'000;
constexpr form::Whole kCount{.least = 1, .most = kMostLayers};
constexpr std::string_view kInput = "$input";
/// The keys of a block's use that are not its parameters.
constexpr std::array<std::string_view, 6> kOwnKeys{"type",   "name",       "input",
                                                   "repeat", "count_from", "frozen"};

/// What the names of a list of layers stand for.
using Scope = std::map<std::string, std::string>;

void rename(Value& names, const Scope& scope) {
  if (names.type == Value::Type::list) {
    for (Value& name : names.items) rename(name, scope);
  } else if (const auto found = scope.find(names.as_text().value_or("")); found != scope.end()) {
    names.type = Value::Type::text;
    names.text = found->second;
    names.spelling.reset();
  }
}

/// Fills in the parameters of one use of a block.
class Arguments {
 public:
  Arguments(const Value& use, const Value& block) : use_(use), defaults_(block.find("defaults")) {}

  void fill(Value& value) {
    for (Value& item : value.items) fill(item);
    if (value.type != Value::Type::text || !value.text.starts_with('$') || value.text == kInput)
      return;
    const std::string name = value.text.substr(1);
    const Value* given = use_.find(name);
    if (given == nullptr && defaults_ != nullptr) given = defaults_->find(name);
    if (given == nullptr) {
      refuse(use_, fmt::format("needs the key {}, for {} at {}", name, value.text, value.origin));
    }
    used_.insert(name);
    const std::string key = value.key;
    value = *given;
    value.key = key;
  }

  void require_all_used() const {
    std::vector<std::string> known(kOwnKeys.begin(), kOwnKeys.end());
    known.insert(known.end(), used_.begin(), used_.end());
    for (const Value& item : use_.items) {
      if (std::ranges::count(known, item.key) > 0) continue;
      refuse_at(item, fmt::format("unknown key {}; the nearest is {}", item.path,
                                  *nearest(item.key, known)));
    }
  }

 private:
  const Value& use_;
  const Value* defaults_;
  std::set<std::string> used_;
};

class Expansion {
 public:
  explicit Expansion(const Value& blocks) : blocks_(blocks) {
    if (blocks.type != Value::Type::table) refuse_as_not(blocks, "a table of blocks");
    for (const Value& block : blocks.items) check(block);
  }

  /// Appends `layers` under `prefix`. `scope` gets what their names stand for.
  void append(const Value& layers, const std::string& prefix, Scope& scope) {
    for (Value layer : layers.items) {
      const std::string name = layer.name().value_or("");
      if (Value* input = layer.find("input")) rename(*input, scope);
      if (Value* table = layer.find("table")) rename(*table, scope);
      const Value* type = layer.find("type");
      if (const Value* block = type != nullptr ? blocks_.find(type->text) : nullptr) {
        append_use(layer, *block, prefix + name);
      } else {
        if (!prefix.empty() && layer.name()) layer.set("name", text_at(layer, prefix + name));
        if (flat_.size() == kMostLayers) refuse(layer, "makes more than 10,000 layers");
        flat_.push_back(std::move(layer));
      }
      scope[name] = flat_.back().name().value_or("");
    }
  }

  std::vector<Value> take() && { return std::move(flat_); }

 private:
  static Value text_at(const Value& place, std::string text) {
    return {.type = Value::Type::text, .text = std::move(text), .origin = place.origin};
  }

  static void check(const Value& block) {
    if (is_layer_type(block.key)) refuse(block, "has the name of a type of layer");
    const Value* layers = block.find("layers");
    if (layers == nullptr || layers->type != Value::Type::list || layers->items.empty()) {
      refuse(block, "needs a list of layers");
    }
    for (const Value& item : block.items) {
      if (item.key == "layers" || item.key == "defaults") continue;
      refuse_at(item, fmt::format("unknown key {}; a block has layers and defaults", item.path));
    }
  }

  void append_use(const Value& use, const Value& block, const std::string& name) {
    if (!open_.insert(block.key).second) refuse(block, "contains itself");
    Value layers = block.at("layers");
    Arguments arguments(use, block);
    arguments.fill(layers);
    arguments.require_all_used();
    for (Value& layer : layers.items) {
      if (layer.type != Value::Type::table) refuse_as_not(layer, "a layer");
      if (use.find("frozen") != nullptr && layer.find("frozen") == nullptr) {
        layer.set("frozen", use.at("frozen"));
      }
    }

    const Value* repeat = use.find("repeat");
    const Value* count_from = use.find("count_from");
    if (count_from != nullptr && repeat == nullptr) refuse(*count_from, "needs repeat");
    const std::uint64_t first =
        count_from != nullptr ? form::Whole{0, kMostLayers}.checked(*count_from) : 0;
    const std::uint64_t count = repeat != nullptr ? kCount.checked(*repeat) : 1;
    for (std::uint64_t turn = 0; turn < count; ++turn) {
      const std::string input = turn == 0 ? input_of(use) : flat_.back().name().value_or("");
      Value own = layers;
      if (own.items.front().find("input") == nullptr) {
        own.items.front().set("input", text_at(use, std::string(kInput)));
      }
      Scope scope{{std::string(kInput), input}};
      append(own, repeat != nullptr ? fmt::format("{}.{}.", name, first + turn) : name + ".",
             scope);
    }
    open_.erase(block.key);
  }

  std::string input_of(const Value& use) const {
    const Value* input = use.find("input");
    if (input == nullptr && flat_.empty()) refuse(use, "is the first layer and needs an input");
    if (input == nullptr) return flat_.back().name().value_or("");
    const std::span<const Value> names = form::elements(*input);
    if (names.size() != 1 || !names.front().as_text()) refuse_as_not(*input, "one name");
    return *names.front().as_text();
  }

  const Value& blocks_;
  /// The blocks that are being expanded.
  std::set<std::string> open_;
  std::vector<Value> flat_;
};

}  // namespace

void expand_blocks(Value& root) {
  Value* model = root.find("model");
  if (model == nullptr || model->find("blocks") == nullptr) return;
  if (Value* layers = model->find("layers");
      layers != nullptr && layers->type == Value::Type::list) {
    Expansion expansion(model->at("blocks"));
    Scope scope;
    expansion.append(*layers, "", scope);
    layers->items = std::move(expansion).take();

    if (Value* outputs = model->find("outputs")) rename(*outputs, scope);
    if (Value* losses = model->find("loss")) {
      for (Value& loss :
           losses->type == Value::Type::list ? std::span(losses->items) : std::span(losses, 1)) {
        for (const char* key : {"input", "target"}) {
          if (Value* name = loss.find(key)) rename(*name, scope);
        }
      }
    }
  }
  std::erase_if(model->items, [](const Value& item) { return item.key == "blocks"; });
}

}  // namespace holdfast
