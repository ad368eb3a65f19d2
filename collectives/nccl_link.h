#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "collectives/exchange.h"
#include "collectives/nccl.h"

namespace holdfast {

/// Connects one roster's GPUs with NCCL, which takes seconds, while its rounds go on through the
/// host. The members' news ride on those rounds: the first member's ticket, and who has connected.
/// All hear the same, so all begin to use NCCL in the same round. For the node's thread.
class NcclLink {
 public:
  /// Gets null if a transfer has ended, and otherwise why NCCL has failed.
  using OnEnd = std::function<void(const std::exception_ptr&)>;

  /// `runtime` must outlive it. `on_failure` is called if it cannot connect.
  NcclLink(Runtime& runtime, const Roster& roster, std::uint32_t gpu, OnEnd on_failure);
  NcclLink(const NcclLink&) = delete;
  NcclLink& operator=(const NcclLink&) = delete;
  /// Aborts what is under way. Nothing is called back afterwards.
  ~NcclLink() { *is_aborted_ = true; }

  /// What to send to each member with the next round.
  NcclNews news() const;
  /// Takes every member's news of a round that is over.
  void hear(const Exchange& exchange);
  bool is_usable() const { return is_usable_; }

  /// Transfers in the background, once `await_gpu` has returned there. One call at a time.
  void transfer(NcclTransfers transfers, std::function<void()> await_gpu, Instant deadline,
                OnEnd on_end);

 private:
  void connect();
  void fail(const std::exception_ptr& error);
  void run(Background thread, Runtime::Work work, OnEnd on_end);

  Runtime& runtime_;
  NcclMember member_;
  OnEnd on_failure_;
  std::shared_ptr<std::atomic<bool>> is_aborted_ = std::make_shared<std::atomic<bool>>(false);
  bool has_begun_to_connect_ = false;
  std::shared_ptr<NcclCommunicator> communicator_;
  bool is_usable_ = false;
};

}  // namespace holdfast
