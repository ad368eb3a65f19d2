#include "serve/responder_pool.h"

#include <gtest/gtest.h>

#include <future>

#include "core/storage/local_store.h"
#include "model/predict/trained_model.h"

namespace holdfast::responder_pool_test {
namespace {

constexpr auto kPatience = std::chrono::seconds(60);

std::shared_ptr<const ServedModel> fixture_model(std::string version) {
  const LocalStore store(HOLDFAST_FIXTURES "/format-1-tables/out");
  const TrainedModel model = open_model(store, "final", [](std::string_view) {});
  auto responders = std::make_shared<std::deque<Responder>>();
  responders->emplace_back(model.job, PredictLimits{.body_bytes = 1 << 20});
  return std::make_shared<const ServedModel>(
      ServedModel{.version = std::move(version),
                  .weights = std::make_shared<SharedWeights>(load_weights(model)),
                  .responders = std::move(responders)});
}

TEST(ResponderPool, ACallThatWaitsMayBeAbandonedOrGetANewerModel) {
  // The warning of unknown ids holds the only thread.
  std::promise<void> is_held;
  std::promise<void> may_go_on;
  std::once_flag once;
  ResponderPool pool([&](std::string_view) {
    std::call_once(once, [&] {
      is_held.set_value();
      may_go_on.get_future().wait();
    });
  });
  pool.serve(fixture_model("old"));
  const auto ask = [&](int rows, const std::stop_token& abandoned) {
    WebRequest request{.body = "user,item\n", .abandoned = abandoned};
    for (int row = 0; row < rows; ++row) request.body += "stranger,novelty\n";
    return std::async(std::launch::async, [&pool, request] {
      return pool.answer(
          {.request = request, .content_type = "text/csv", .deadline = Instant::max()});
    });
  };

  std::future<VersionedAnswer> first = ask(20, {});
  EXPECT_EQ(is_held.get_future().wait_for(kPatience), std::future_status::ready);
  std::stop_source client;
  std::future<VersionedAnswer> dropped = ask(300, client.get_token());
  std::future<VersionedAnswer> last = ask(1, {});
  client.request_stop();
  EXPECT_EQ(dropped.wait_for(kPatience), std::future_status::ready);
  pool.serve(fixture_model("new"));
  may_go_on.set_value();
  EXPECT_THROW(dropped.get(), HttpError);
  const VersionedAnswer begun = first.get();
  const VersionedAnswer queued = last.get();
  EXPECT_NE(begun.body, "");
  EXPECT_EQ(begun.version, "old");
  EXPECT_NE(queued.body, "");
  EXPECT_EQ(queued.version, "new");
  EXPECT_EQ(pool.id_counts().front().ids, 21);
}

}  // namespace
}  // namespace holdfast::responder_pool_test
