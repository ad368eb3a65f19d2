#include "serve/responder_pool.h"

#include <gtest/gtest.h>

#include <future>

#include "core/storage/local_store.h"
#include "model/predict/trained_model.h"

namespace holdfast::responder_pool_test {
namespace {

constexpr auto kPatience = std::chrono::seconds(60);

TEST(ResponderPool, AnAbandonedCallLeavesTheQueueAndIsNotComputed) {
  const LocalStore store(HOLDFAST_FIXTURES "/format-1-tables/out");
  const TrainedModel model = open_model(store, "final", [](std::string_view) {});
  // The warning of unknown ids holds the only thread.
  std::promise<void> is_held;
  std::promise<void> may_go_on;
  std::once_flag once;
  ResponderPool pool(model.job, load_weights(model), {.body_bytes = 1 << 20}, 1,
                     [&](std::string_view) {
                       std::call_once(once, [&] {
                         is_held.set_value();
                         may_go_on.get_future().wait();
                       });
                     });
  const auto ask = [&](int rows, const std::stop_token& abandoned) {
    WebRequest request{.body = "user,item\n", .abandoned = abandoned};
    for (int row = 0; row < rows; ++row) request.body += "stranger,novelty\n";
    return std::async(std::launch::async, [&pool, request] {
      return pool.answer(
          {.request = request, .content_type = "text/csv", .deadline = Instant::max()});
    });
  };

  std::future<std::string> first = ask(20, {});
  EXPECT_EQ(is_held.get_future().wait_for(kPatience), std::future_status::ready);
  std::stop_source client;
  std::future<std::string> dropped = ask(300, client.get_token());
  std::future<std::string> last = ask(1, {});
  client.request_stop();
  EXPECT_EQ(dropped.wait_for(kPatience), std::future_status::ready);
  may_go_on.set_value();
  EXPECT_THROW(dropped.get(), HttpError);
  EXPECT_NE(first.get(), "");
  EXPECT_NE(last.get(), "");
  EXPECT_EQ(pool.id_counts().front().ids, 21);
}

}  // namespace
}  // namespace holdfast::responder_pool_test
