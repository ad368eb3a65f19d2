#include <fmt/core.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <limits>
#include <list>
#include <map>
#include <set>
#include <vector>

#include "collectives/mpi/module.h"
#include "core/base/error.h"

// MPI's own collectives are not used: they add in an order of their own, do not say whom they wait
// for, and a dead rank would have to help make their next communicator.

namespace holdfast {
namespace {

/// A head is the payload's length and then the message. A payload that is not empty follows it.
constexpr int kHeadTag = 1;
constexpr int kPayloadTag = 2;
using PayloadLength = std::int32_t;
/// Sent in place of a length, as a rank's last frame to another, which answers with a goodbye too.
constexpr PayloadLength kGoodbye = -1;

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error(fmt::format("MPI: {}", text.data()));
}

bool is_done(MPI_Request& request) {
  int flag = 0;
  check(MPI_Test(&request, &flag, MPI_STATUS_IGNORE));
  return flag != 0;
}

struct Transfer {
  std::vector<std::byte> head;
  Payload payload;
  MPI_Request of_head = MPI_REQUEST_NULL;
  MPI_Request of_payload = MPI_REQUEST_NULL;
  /// For an incoming frame: its head has been read, and its payload asked for.
  bool has_buffer = false;

  PayloadLength length() const {
    PayloadLength floats = 0;
    expect(head.size() >= sizeof floats, "a head has a length");
    std::memcpy(&floats, head.data(), sizeof floats);
    return floats;
  }
  std::span<const std::byte> message() const {
    return std::span(head).subspan(sizeof(PayloadLength));
  }
};

// The analyser does not know that MPI_Test completes a request.
// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker)
struct Transfers {
  MpiChannel::Receiver receiver;
  std::list<Transfer> outgoing;
  /// By sender, in the order in which it has sent them. No list is empty.
  std::map<int, std::deque<Transfer>> incoming;
  /// The ranks that it has talked with, and that have not said goodbye.
  std::set<int> partners;
  std::set<int> told_goodbye;

  void send(int rank, PayloadLength length, std::span<const std::byte> message, Payload payload) {
    if (told_goodbye.contains(rank)) return;
    if (length == kGoodbye) told_goodbye.insert(rank);
    Transfer& transfer = outgoing.emplace_back();
    transfer.payload = std::move(payload);
    transfer.head.resize(sizeof length + message.size());
    std::memcpy(transfer.head.data(), &length, sizeof length);
    std::ranges::copy(message, transfer.head.begin() + sizeof length);
    check(MPI_Isend(transfer.head.data(), static_cast<int>(transfer.head.size()), MPI_BYTE, rank,
                    kHeadTag, MPI_COMM_WORLD, &transfer.of_head));
    if (length <= 0) return;
    check(MPI_Isend(transfer.payload.values().data(), length, MPI_FLOAT, rank, kPayloadTag,
                    MPI_COMM_WORLD, &transfer.of_payload));
  }

  bool accept_head() {
    int has_come = 0;
    MPI_Message handle = MPI_MESSAGE_NULL;
    MPI_Status status{};
    check(MPI_Improbe(MPI_ANY_SOURCE, kHeadTag, MPI_COMM_WORLD, &has_come, &handle, &status));
    if (has_come == 0) return false;
    int bytes = 0;
    check(MPI_Get_count(&status, MPI_BYTE, &bytes));
    partners.insert(status.MPI_SOURCE);
    Transfer& transfer = incoming[status.MPI_SOURCE].emplace_back();
    transfer.head.resize(bytes);
    check(MPI_Imrecv(transfer.head.data(), bytes, MPI_BYTE, &handle, &transfer.of_head));
    return true;
  }

  void ask_for_payload(int rank, Transfer& transfer) const {
    const PayloadLength floats = transfer.length();
    transfer.has_buffer = true;
    if (floats <= 0) return;
    const auto count = static_cast<std::size_t>(floats);
    const std::shared_ptr<Buffer> buffer = receiver.buffer_for(rank, transfer.message(), count);
    transfer.payload = {.buffer = buffer, .count = count};
    check(MPI_Irecv(buffer->values().data(), floats, MPI_FLOAT, rank, kPayloadTag, MPI_COMM_WORLD,
                    &transfer.of_payload));
  }

  bool receive(int rank, std::deque<Transfer>& transfers) {
    // Payloads match their receives in order, so none is asked for before an earlier one.
    for (Transfer& transfer : transfers) {
      if (transfer.has_buffer) continue;
      if (!is_done(transfer.of_head)) break;
      ask_for_payload(rank, transfer);
    }
    const std::size_t before = transfers.size();
    while (!transfers.empty() && transfers.front().has_buffer &&
           is_done(transfers.front().of_payload)) {
      if (const Transfer& transfer = transfers.front(); transfer.length() != kGoodbye) {
        receiver.take(rank, transfer.message(), transfer.payload);
      } else {
        send(rank, kGoodbye, {}, {});
        partners.erase(rank);
      }
      transfers.pop_front();
    }
    return transfers.size() < before;
  }
};

class WorldChannel final : public MpiChannel {
 public:
  explicit WorldChannel(Receiver receiver)
      : transfers_(std::make_unique<Transfers>(Transfers{.receiver = std::move(receiver)})) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  }
  WorldChannel(const WorldChannel&) = delete;
  WorldChannel& operator=(const WorldChannel&) = delete;
  WorldChannel(WorldChannel&&) = delete;
  WorldChannel& operator=(WorldChannel&&) = delete;
  ~WorldChannel() override {
    // NOLINTNEXTLINE(bugprone-unused-return-value): MPI goes on with them if their peer thaws.
    if (is_sending() || is_receiving()) static_cast<void>(transfers_.release());
  }

  void send(int rank, std::span<const std::byte> message, Payload payload) override {
    if (payload.count > std::numeric_limits<PayloadLength>::max()) {
      throw Error(fmt::format("MPI cannot send {} floats at once", payload.count));
    }
    if (!transfers_->told_goodbye.contains(rank)) transfers_->partners.insert(rank);
    const auto length = static_cast<PayloadLength>(payload.count);
    transfers_->send(rank, length, message, std::move(payload));
  }

  bool poll() override {
    bool has_moved = false;
    while (transfers_->accept_head()) has_moved = true;
    for (auto& [rank, frames] : transfers_->incoming)
      has_moved |= transfers_->receive(rank, frames);
    std::erase_if(transfers_->incoming, [](const auto& entry) { return entry.second.empty(); });
    has_moved |= transfers_->outgoing.remove_if([](Transfer& transfer) {
      return is_done(transfer.of_head) && is_done(transfer.of_payload);
    }) > 0;
    return has_moved;
  }

  void close() override {
    for (const int rank : transfers_->partners) transfers_->send(rank, kGoodbye, {}, {});
  }

  bool is_closed() const override { return transfers_->partners.empty() && !is_sending(); }
  bool is_receiving() const override { return !transfers_->incoming.empty(); }
  bool is_sending() const override { return !transfers_->outgoing.empty(); }

 private:
  std::unique_ptr<Transfers> transfers_;
};
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

}  // namespace

void holdfast_mpi_open_channel(MpiChannel::Receiver receiver, std::unique_ptr<MpiChannel>& made) {
  made = std::make_unique<WorldChannel>(std::move(receiver));
}

}  // namespace holdfast
