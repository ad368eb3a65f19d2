#include "serve/model_loader.h"

#include <gmock/gmock.h>

#include "checkpoint/catalogue.h"
#include "core/storage/local_store.h"

namespace holdfast::model_loader_test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(ModelLoader, RefusesAModelThatDoesNotFitBesideTheLastAndFreesWhatNoRequestUses) {
  const LocalStore store(HOLDFAST_FIXTURES "/format-1-tables/out");
  std::uint64_t spare = std::uint64_t{1} << 30U;
  ModelLoader loader(store, {.follows = true,
                             .limits = {.body_bytes = 1 << 20},
                             .threads = [](const Job& /*job*/) { return 1; },
                             .memory_to_spare = [&] { return spare; }});
  const Publication exported{.folder = "export"};
  const Publication saved = checkpoint_at(store, *list_checkpoints(store).rbegin());
  std::shared_ptr<const ServedModel> in_use = loader.load(exported, LoadCause::found);
  const std::weak_ptr<WeightReader> weights = in_use->weights;

  const std::uint64_t ample = std::exchange(spare, 10);
  for (const Publication& publication : {exported, saved}) {
    EXPECT_THAT(
        [&] { loader.load(publication, LoadCause::found); },
        ThrowsMessage<Error>(HasSubstr("beside the model that is served, and there is 10 B")));
  }
  spare = ample;
  loader.load(saved, LoadCause::found);
  EXPECT_FALSE(loader.tidy());
  in_use.reset();
  EXPECT_FALSE(weights.expired()) << "a request would have had to free them";
  EXPECT_TRUE(loader.tidy());
  EXPECT_TRUE(weights.expired());
}

}  // namespace
}  // namespace holdfast::model_loader_test
