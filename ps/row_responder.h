#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ps/update_order.h"

namespace holdfast {

/// Answers one link's pulls of rows. It changes no row. For the node's thread.
///
/// Within a host the worker reads an answer in place, and may ask ahead meanwhile. So the memory of
/// one answer is kept until the next has been written.
class RowResponder {
 public:
  /// Both must outlive it.
  RowResponder(Context& context, const ThreadPool& threads)
      : context_(context), threads_(threads), pool_(context.config.memory) {}

  /// `version` is the one that answers the pull.
  void answer(LinkId link, const PullRows& pull, Step version, const Payload& ids,
              const ShardState& state);
  /// Comes before the answer to `pull`: patches the rows that were pulled ahead for its version.
  void patch(LinkId link, const Pull& pull, ShardState& state);

 private:
  Context& context_;
  const ThreadPool& threads_;
  ElasticPool pool_;
  std::shared_ptr<Buffer> last_rows_;
  std::shared_ptr<Buffer> last_patch_;
  /// The last pull, if it was ahead and has not been patched.
  std::optional<PullRows> ahead_;
  /// The first `lists_` are the last pull's.
  std::vector<std::vector<RowId>> ids_;
  std::size_t lists_ = 0;

  // Members so that a step allocates nothing.
  std::vector<std::vector<RowTable::Updated>> updated_;
  RowPatch patch_;
};

}  // namespace holdfast
