#include "core/job/blocks.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/base/text.h"
#include "core/job/job_limits.h"
#include "core/job/layer_schema.h"
#include "core/job/table.h"

namespace holdfast {
namespace {

constexpr form::Whole kCount{.least = 1, .most = kMaxLayers};
constexpr std::string_view kInput = "$input";
/// The keys of a block's use that are not its parameters.
constexpr std::array<std::string_view, 6> kOwnKeys{"type",   "name",       "input",
                                                   "repeat", "count_from", "frozen"};

/// What the names of a list of layers stand for.
using Scope = std::map<std::string, std::string>;

using Members = std::map<std::string_view, const Value*>;

/// `table` may be absent.
Members members_of(const Value* table) {
  Members members;
  if (table == nullptr || table->type != Value::Type::table) return members;
  for (const Value& item : table->items) members.emplace(item.key, &item);
  return members;
}

/// Counts what is copied, before it is. A refusal names `cause`.
class CopyBudget {
 public:
  void spend(std::string_view text, const Value& cause) {
    spend(weight_of_text(text.size()), cause);
  }

  /// `depth` is that of the copy.
  void spend(const Value& value, int depth, const Value& cause) {
    if (depth > Value::kMaxDepth) refuse_depth(cause);
    spend(weight_of_text(value.key.size() + value.text.size() +
                         (value.spelling ? value.spelling->size() : 0)),
          cause);
    for (const Value& item : value.items) spend(item, depth + 1, cause);
  }

 private:
  void spend(std::uint64_t values, const Value& cause) {
    spent_ += values;
    if (spent_ <= kMaxExpandedValues) return;
    refuse(cause, "makes the blocks expand to more than " + counted(kMaxExpandedValues, "value"));
  }

  std::uint64_t spent_ = 0;
};

void rename(Value& names, const Scope& scope, CopyBudget& budget) {
  if (names.type == Value::Type::list) {
    for (Value& name : names.items) rename(name, scope, budget);
  } else if (const auto found = scope.find(names.as_text().value_or("")); found != scope.end()) {
    budget.spend(found->second, names);
    names.type = Value::Type::text;
    names.text = found->second;
    names.spelling.reset();
  }
}

struct LayerBlock {
  const Value* value;
  Members defaults;
};

/// Fills in the parameters of one use of a block.
class Arguments {
 public:
  Arguments(const Value& use, const LayerBlock& block, CopyBudget& budget)
      : use_(use), given_(members_of(&use)), defaults_(block.defaults), budget_(budget) {}

  void fill(Value& value, int depth) {
    for (Value& item : value.items) fill(item, depth + 1);
    if (value.type != Value::Type::text || !value.text.starts_with('$') || value.text == kInput)
      return;
    const std::string name = value.text.substr(1);
    const Members& members = given_.contains(name) ? given_ : defaults_;
    const auto argument = members.find(name);
    if (argument == members.end()) {
      refuse(use_, fmt::format("needs the key {}, for {} at {}", name, value.text, value.origin));
    }
    used_.insert(name);
    budget_.spend(*argument->second, depth, use_);
    const std::string key = value.key;
    value = *argument->second;
    value.key = key;
  }

  void require_all_used() const {
    for (const Value& item : use_.items) {
      if (used_.contains(item.key) || std::ranges::count(kOwnKeys, item.key) > 0) continue;
      std::vector<std::string> known(kOwnKeys.begin(), kOwnKeys.end());
      known.insert(known.end(), used_.begin(), used_.end());
      refuse_at(item, fmt::format("unknown key {}; the nearest is {}", item.path,
                                  *nearest(item.key, known)));
    }
  }

 private:
  const Value& use_;
  Members given_;
  const Members& defaults_;
  CopyBudget& budget_;
  std::set<std::string> used_;
};

class Expansion {
 public:
  Expansion(const Value& blocks, CopyBudget& budget) : budget_(budget) {
    if (blocks.type != Value::Type::table) refuse_as_not(blocks, "a table of blocks");
    for (const Value& block : blocks.items) {
      check(block);
      blocks_.emplace(block.key, LayerBlock{&block, members_of(block.find("defaults"))});
    }
  }

  /// Appends `layers` under `prefix`. `scope` gets what their names stand for.
  void append(const Value& layers, const std::string& prefix, Scope& scope) {
    for (Value layer : layers.items) {
      const std::string name = layer.name().value_or("");
      if (Value* input = layer.find("input")) rename(*input, scope, budget_);
      if (Value* table = layer.find("table")) rename(*table, scope, budget_);
      const Value* type = layer.find("type");
      const auto block = type != nullptr ? blocks_.find(type->text) : blocks_.end();
      budget_.spend(prefix, layer);
      if (block != blocks_.end()) {
        append_use(layer, block->second, prefix + name);
      } else {
        if (!prefix.empty() && layer.name()) layer.set("name", text_at(layer, prefix + name));
        if (flat_.size() == kMaxLayers)
          refuse(layer, "makes more than " + counted(kMaxLayers, "layer"));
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

  void append_use(const Value& use, const LayerBlock& used, const std::string& name) {
    // That of model.layers.
    constexpr int kDepth = 2;
    const Value& block = *used.value;
    if (!open_.insert(block.key).second) refuse(block, "contains itself");
    if (open_.size() > kMaxBlockDepth) {
      refuse(use, fmt::format("nests blocks more than {} deep", kMaxBlockDepth));
    }
    Value layers = block.at("layers");
    Arguments arguments(use, used, budget_);
    arguments.fill(layers, kDepth);
    arguments.require_all_used();
    const Value* frozen = use.find("frozen");
    for (Value& layer : layers.items) {
      if (layer.type != Value::Type::table) refuse_as_not(layer, "a layer");
      if (frozen != nullptr && layer.find("frozen") == nullptr) {
        budget_.spend(*frozen, kDepth, use);
        layer.set("frozen", *frozen);
      }
    }

    const Value* repeat = use.find("repeat");
    const Value* count_from = use.find("count_from");
    if (count_from != nullptr && repeat == nullptr) refuse(*count_from, "needs repeat");
    const std::uint64_t first =
        count_from != nullptr ? form::Whole{0, kMaxLayers}.checked(*count_from) : 0;
    const std::uint64_t count = repeat != nullptr ? kCount.checked(*repeat) : 1;
    for (std::uint64_t turn = 0; turn < count; ++turn) {
      const std::string input = turn == 0 ? input_of(use) : flat_.back().name().value_or("");
      budget_.spend(layers, kDepth, use);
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

  CopyBudget& budget_;
  std::map<std::string_view, LayerBlock> blocks_;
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
    CopyBudget budget;
    Expansion expansion(model->at("blocks"), budget);
    Scope scope;
    expansion.append(*layers, "", scope);
    layers->items = std::move(expansion).take();

    if (Value* outputs = model->find("outputs")) rename(*outputs, scope, budget);
    if (Value* losses = model->find("loss")) {
      for (Value& loss :
           losses->type == Value::Type::list ? std::span(losses->items) : std::span(losses, 1)) {
        for (const char* key : {"input", "target"}) {
          if (Value* name = loss.find(key)) rename(*name, scope, budget);
        }
      }
    }
  }
  std::erase_if(model->items, [](const Value& item) { return item.key == "blocks"; });
}

}  // namespace holdfast
