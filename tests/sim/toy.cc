#include "tests/sim/toy.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <numeric>

#include "core/base/hash.h"
#include "core/job/job_file.h"
#include "tests/sim/process.h"

namespace holdfast::sim {
namespace {

constexpr std::uint64_t kSharedIds = 23;

/// Of so different sizes that another order of addition gives other bytes.
float wild_number(RandomKey key, std::size_t index) {
  return std::ldexp(static_cast<float>(key.uniform(index) - 0.5),
                    -static_cast<int>(key.bits(index) % 8));
}

/// Takes the request's examples into `examples`, and returns the cursor after them.
Cursor take_examples(const Toy& toy, const SliceRequest& request,
                     std::vector<std::uint32_t>& examples) {
  examples.clear();
  Cursor next = request.from;
  std::uint64_t seen = 0;
  const auto lane = static_cast<std::uint32_t>(request.lane);
  const std::uint32_t stride = toy.has_even_lanes ? request.lanes : 1;
  for (std::uint32_t example = lane % stride; example < toy.examples; example += stride) {
    const bool is_moved = !toy.has_even_lanes && example % 3 == 0;
    if ((is_moved ? 0 : example % request.lanes) != lane) continue;
    if (seen++ < request.from.taken || examples.size() == request.examples) continue;
    examples.push_back(example);
    ++next.taken;
  }
  next.dry = next.taken == seen;
  return next;
}

/// Each example has an id of its own, and two that it shares with others in changing company.
std::vector<Lookup> lookups_of(const Toy& toy, std::span<const std::uint32_t> examples,
                               std::uint64_t epoch) {
  std::array<std::map<RowId, std::uint32_t>, 2> occurrences;
  for (const std::uint32_t example : examples) {
    ++occurrences[0][own_id_of(example)];
    ++occurrences[1][own_id_of(example % 3)];
    ++occurrences[1][own_id_of((example + epoch) % kSharedIds)];
  }
  std::vector<Lookup> lookups(toy.layout.tables.size());
  for (std::size_t table = 0; table < lookups.size(); ++table) {
    for (const auto& [id, count] : occurrences.at(table)) {
      lookups[table].gradient.ids.push_back(id);
      lookups[table].gradient.occurrences.push_back(count);
    }
    lookups[table].rows.resize(occurrences.at(table).size() * toy.layout.tables[table].width);
  }
  return lookups;
}

class ToyComputer final : public SliceComputer {
 public:
  ToyComputer(const Toy& toy, bool is_faulty, const ToyFolder* folder)
      : toy_(toy), is_faulty_(is_faulty), folder_(folder) {}

  void use_segment(const std::optional<Segment>& segment) override { segment_ = segment; }

  void read(std::size_t slot, SliceReport& slice, std::vector<Lookup>& lookups) override {
    Slot& kept = slots_[slot];
    kept.epoch = slice.request.from.epoch;
    if (toy_.job.data.follow) {
      kept.file = segment_.value().listing;
      if (folder_ != nullptr && !folder_->has(kept.file))
        throw InputError(kept.file + " does not exist");
    }
    slice.next = take_examples(toy_, slice.request, kept.examples);
    slice.examples = static_cast<std::uint32_t>(kept.examples.size());
    lookups = lookups_of(toy_, kept.examples, kept.epoch);
  }

  void start(std::size_t slot, RandomKey noise, std::span<const float> weights,
             std::span<Lookup> lookups, std::span<float> gradient) override {
    // What the backward pass has not reached is garbage.
    std::ranges::fill(gradient, 7.0F);
    unwritten_ = gradient;
    whole_.assign(gradient.size(), 0.0F);

    const auto& [examples, epoch, file] = slots_.at(slot);
    const bool is_sync = toy_.job.train.mode == Mode::sync;
    const bool is_last_epoch = epoch + 1 == epoch_limit(toy_.job.train);
    // An async example counts as one only if it is clipped as the job says.
    const float count = toy_.job.optimizer.clip_value ? 3 : 1;
    loss_ = 1;
    weight_ = is_sync ? static_cast<double>(examples.size()) : 1;
    RandomKey key = noise.with(hash_bytes(std::as_bytes(weights)));
    if (!file.empty()) key = key.with(hash_text(file));
    for (Lookup& lookup : lookups) {
      key = key.with(hash_bytes(std::as_bytes(std::span(lookup.rows))));
      std::vector<float>& values = lookup.gradient.values;
      values.resize(lookup.rows.size());
      for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = is_sync ? wild_number(key, i) : -count;
    }

    const std::size_t used = element_count(toy_.layout.tensors[0].shape);
    for (const std::uint32_t example : examples) {
      if (is_faulty_ || (is_last_epoch && example == toy_.deadly_example))
        throw Crash{"was killed by signal 11"};
      if (is_last_epoch && example == toy_.infinite_example)
        loss_ = whole_[0] = std::numeric_limits<float>::infinity();
      const RandomKey own = key.with(example);
      for (std::size_t i = 0; i < used; ++i) {
        if (is_sync) {
          whole_[i] += wild_number(own, i);
        } else if (i % toy_.examples == example) {
          whole_[i] -= count;
        }
      }
    }
  }

  std::size_t backward_to(std::size_t offset) override {
    const std::size_t reached = offset - std::min<std::size_t>(offset, 5);
    std::copy_n(&whole_[reached], unwritten_.size() - reached, &unwritten_[reached]);
    unwritten_ = unwritten_.first(reached);
    return reached;
  }

  void finish(SliceReport& slice) override {
    slice.loss = loss_;
    slice.weight = weight_;
  }

  // Every weight comes to depend on the whole of its tensor's gradient and state, and on the other
  // tensors unless the layout says otherwise.
  std::optional<std::string> update(const ProvidedUpdate& update) override {
    const ProvidedOptimizer& optimizer = toy_.layout.provided_optimizer.value();
    const auto digest = [](std::span<const float> values) {
      return hash_bytes(std::as_bytes(values));
    };
    const RandomKey shared =
        RandomKey(update.version).with(optimizer.is_per_tensor ? 0 : digest(update.weights));
    if (update.continues_last_step && digest(update.state) != left_state_)
      return "its state has changed";
    for (std::size_t index = 0; index < update.has_gradient.size(); ++index) {
      if (!update.has_gradient[index]) continue;
      const Parameter& tensor = toy_.layout.tensors[index];
      const std::size_t count = element_count(tensor.shape);
      const std::span<float> weights = update.weights.subspan(tensor.offset, count);
      const std::span<float> state = update.state.first(optimizer.state_ends[index])
                                         .subspan(index == 0 ? 0 : optimizer.state_ends[index - 1]);
      const RandomKey key = shared.with(digest(weights))
                                .with(digest(update.gradient.subspan(tensor.offset, count)))
                                .with(digest(state));
      for (std::size_t i = 0; i < count; ++i) weights[i] += wild_number(key, i);
      for (std::size_t i = 0; i < state.size(); ++i) state[i] = wild_number(key, count + i);
      state.front() = std::numeric_limits<float>::quiet_NaN();
    }
    left_state_ = digest(update.state);
    return std::nullopt;
  }

 private:
  struct Slot {
    std::vector<std::uint32_t> examples;
    std::uint64_t epoch = 0;
    std::string file;
  };

  const Toy& toy_;
  bool is_faulty_;
  const ToyFolder* folder_;
  std::optional<Segment> segment_;
  std::map<std::size_t, Slot> slots_;
  double loss_ = 0;
  double weight_ = 0;
  std::vector<float> whole_;
  std::span<float> unwritten_;
  std::uint64_t left_state_ = 0;
};

/// Whole numbers, which add up to the same in any grouping.
struct ToySums {
  std::uint64_t examples = 0;
  std::uint64_t loss = 0;
};

class ToyEvaluator final : public PartEvaluator {
 public:
  explicit ToyEvaluator(const Toy& toy) : toy_(toy) {}

  EvalResult evaluate(WeightReader& weights, const EvalRange& range,
                      std::atomic<std::uint64_t>& examples) override {
    std::vector<Lookup> lookups = all_lookups(toy_);
    weights.look_up({&lookups, 1});
    RandomKey key(hash_bytes(std::as_bytes(weights.dense())));
    for (const Lookup& lookup : lookups)
      key = key.with(hash_bytes(std::as_bytes(std::span(lookup.rows))));
    ToySums sums;
    for (std::uint32_t example = 0; example < toy_.examples; ++example) {
      const std::uint32_t part = example % kEvaluationParts;
      if (range.part.value_or(part) != part) continue;
      sums.loss += key.bits(example) % 1'000'000;
      examples = ++sums.examples;
      if (sums.examples == range.max_examples) break;
    }
    const std::span<const std::byte> bytes = std::as_bytes(std::span(&sums, 1));
    return {.examples = sums.examples, .sums = {bytes.begin(), bytes.end()}};
  }

 private:
  const Toy& toy_;
};

class ToyProvider final : public Provider {
 public:
  ToyProvider(const Toy& toy, bool is_faulty, const ToyFolder* folder)
      : toy_(toy), is_faulty_(is_faulty), folder_(folder) {}

  ModelDescription describe() const override { return toy_.describe(); }
  // Its data never changes, and its weights all come from the seed.
  void require_same_data(const Recipe& /*saved*/, const Recipe& /*wanted*/) const override {}
  void write_initial_weights(Store& /*store*/, const Recipe& /*recipe*/) const override {}

  std::unique_ptr<SliceComputer> open_training(const Store& /*store*/) const override {
    return std::make_unique<ToyComputer>(toy_, is_faulty_, folder_);
  }
  std::unique_ptr<PartEvaluator> open_evaluation() const override {
    return std::make_unique<ToyEvaluator>(toy_);
  }

  std::unique_ptr<PartEvaluator> open_segment(const Segment& /*segment*/) const override {
    return open_evaluation();
  }

  std::vector<Score> score(std::span<const std::vector<std::byte>> sums) const override {
    ToySums total;
    for (const std::vector<std::byte>& bytes : sums) {
      ToySums part;
      std::memcpy(&part, bytes.data(), sizeof part);
      total.examples += part.examples;
      total.loss += part.loss;
    }
    return {{.name = "loss",
             .value = static_cast<double>(total.loss) / static_cast<double>(total.examples) / 1e6}};
  }

 private:
  const Toy& toy_;
  bool is_faulty_;
  const ToyFolder* folder_;
};

}  // namespace

Toy Toy::make(bool has_tables, std::uint32_t units) {
  const std::size_t second = (units + kTensorAlignment - 1) / kTensorAlignment * kTensorAlignment;
  Toy toy{.job = job_from_json(R"({"provider": "toy"})", "the toy")};
  toy.layout = {.tensors = {{.name = "first",
                             .shape = {1, units},
                             .initializer = Initializer::glorot_uniform},
                            {.name = "second",
                             .shape = {units, 1},
                             .offset = second,
                             .initializer = Initializer::glorot_uniform}},
                .size = 2 * second};
  if (has_tables)
    toy.layout.tables = {{.name = "own", .width = 1},
                         {.name = "shared", .width = 3, .init_range = 0.05}};
  return toy;
}

void Toy::make_async() {
  job.train.mode = Mode::async;
  job.optimizer = {.type = OptimizerSpec::Type::sgd, .learning_rate = {.initial = 1}};
  layout.tensors[0].initializer = Initializer::zeros;
}

ModelDescription Toy::describe() const {
  return {.layout = layout, .code_digest = 1, .model_json = "{}", .has_eval_data = has_eval_data};
}

std::unique_ptr<Provider> make_toy_provider(const Toy& toy, bool is_faulty,
                                            const ToyFolder* folder) {
  return std::make_unique<ToyProvider>(toy, is_faulty, folder);
}

std::vector<Lookup> all_lookups(const Toy& toy) {
  std::vector<std::uint32_t> examples(toy.layout.tables.empty() ? 0 : toy.examples + kSharedIds);
  std::iota(examples.begin(), examples.end(), 0);
  return lookups_of(toy, examples, 0);
}

RowId own_id_of(std::uint32_t example) { return RandomKey(0).bits(example); }

}  // namespace holdfast::sim
