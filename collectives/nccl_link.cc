#include "collectives/nccl_link.h"

#include <utility>

namespace holdfast {
namespace {

constexpr Duration kTimeToConnect = std::chrono::minutes(2);

}  // namespace

NcclLink::NcclLink(Runtime& runtime, const Roster& roster, std::uint32_t gpu, OnEnd on_failure)
    : runtime_(runtime),
      member_{.rank = roster.self, .members = roster.members.size(), .gpu = gpu},
      on_failure_(std::move(on_failure)) {
  if (member_.rank != 0) return;
  auto ticket = std::make_shared<std::vector<std::byte>>();
  run(
      Background::small_io, [ticket] { *ticket = make_nccl_ticket(); },
      [this, ticket](const std::exception_ptr& error) {
        if (error) return fail(error);
        member_.ticket = std::move(*ticket);
      });
}

NcclNews NcclLink::news() const {
  return {.ticket = member_.rank == 0 ? member_.ticket : std::vector<std::byte>(),
          .is_connected = communicator_ != nullptr};
}

void NcclLink::hear(const Exchange& exchange) {
  const auto news_from = [&](std::size_t member) -> const NcclNews& {
    return exchange.from(member).front().label.nccl;
  };
  if (!news_from(0).ticket.empty() && !std::exchange(has_begun_to_connect_, true)) {
    member_.ticket = news_from(0).ticket;
    connect();
  }
  is_usable_ = true;
  for (std::size_t member = 0; member < member_.members; ++member) {
    is_usable_ &= news_from(member).is_connected;
  }
}

void NcclLink::connect() {
  auto made = std::make_shared<std::unique_ptr<NcclCommunicator>>();
  const NcclWait wait{.deadline = runtime_.now() + kTimeToConnect, .is_aborted = is_aborted_};
  run(
      Background::small_io, [made, wait, member = member_] { *made = connect_nccl(member, wait); },
      [this, made](const std::exception_ptr& error) {
        if (error) return fail(error);
        communicator_ = std::move(*made);
      });
}

void NcclLink::transfer(NcclTransfers transfers, std::function<void()> await_gpu, Instant deadline,
                        OnEnd on_end) {
  run(
      Background::exchange,
      [communicator = communicator_, transfers = std::move(transfers),
       await_gpu = std::move(await_gpu), wait = NcclWait{deadline, is_aborted_}] {
        await_gpu();
        communicator->transfer(transfers, wait);
      },
      std::move(on_end));
}

// The owner may destroy this link in the call.
void NcclLink::fail(const std::exception_ptr& error) { std::exchange(on_failure_, {})(error); }

void NcclLink::run(Background thread, Runtime::Work work, OnEnd on_end) {
  runtime_.run(
      thread,
      [is_aborted = is_aborted_, work = std::move(work)] {
        if (!*is_aborted) work();
      },
      [is_aborted = is_aborted_, on_end = std::move(on_end)](const std::exception_ptr& error) {
        if (!*is_aborted) on_end(error);
      });
}

}  // namespace holdfast
