#include "collectives/transport_group.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/thread.h"
#include "collectives/pairwise_group.h"
#include "net/doorbell.h"
#include "net/event_loop.h"

namespace holdfast {
namespace {

/// Every frame's message. A farewell's reason follows it.
struct Note {
  enum class Kind : std::uint32_t { hello, round, farewell };

  GroupId group{};
  Kind kind = Kind::hello;
  /// A hello's sender, or whom a farewell blames.
  GroupRank rank{};
};

constexpr auto kNobody = static_cast<GroupRank>(-1);

/// A member can be one round ahead of another, and no more.
constexpr std::size_t kMostHeld = 2;

FileDescriptor duplicate(const FileDescriptor& file) {
  if (!file) return {};
  FileDescriptor copy(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) throw Error(with_errno("cannot duplicate a listening socket"));
  return copy;
}

NetOptions with_room_for_labels(NetOptions options) {
  const std::size_t most = options.max_payload_floats;
  options.max_payload_floats = std::max(most, most + PairwiseGroup::kLabelFloats);
  return options;
}

/// The links have a thread of their own, so that data flows and the others hear of a failure while
/// the caller computes. Of two members the later one dials. A hello for another group is refused,
/// and so comes again until this member has caught up.
class TransportGroup final : public PairwiseGroup, Node {
 public:
  TransportGroup(Roster roster, std::vector<Address> addresses, const Listener& listener,
                 NetOptions options)
      : PairwiseGroup(std::move(roster), listener.local ? Memory::shared : Memory::heap),
        addresses_(std::move(addresses)),
        partners_(addresses_.size()),
        loop_(with_room_for_labels(std::move(options))) {
    expect(partners_.size() == this->roster().size(), "each member has an address");
    loop_.accept_from({.tcp = duplicate(listener.tcp), .local = duplicate(listener.local)});
    loop_.on_ring(doorbell_, [this] {
      const std::lock_guard lock(mutex_);
      advance();
    });
    thread_ = start_thread("collectives", [this] { run(); });
  }

  TransportGroup(const TransportGroup&) = delete;
  TransportGroup& operator=(const TransportGroup&) = delete;
  TransportGroup(TransportGroup&&) = delete;
  TransportGroup& operator=(TransportGroup&&) = delete;

  ~TransportGroup() override {
    const std::lock_guard lock(mutex_);
    is_leaving_ = true;
    doorbell_.ring();
  }

 private:
  struct Partner {
    LinkId link = LinkId::none;
    /// Its hello has come.
    bool has_joined = false;
    /// Why the link broke or, before it has joined, why the last dial failed.
    std::string trouble;
    /// This round's, until it is sent.
    Payload outgoing;
    /// Oldest first. Only the loop's thread lets go of them, since they are its pools'.
    std::vector<Payload> held;

    bool is_lost() const { return has_joined && link == LinkId::none; }
  };

  enum class Stage : std::uint8_t { none, asked, under_way, done };

  // The caller's side.

  void swap(std::span<const Payload> sent, std::span<std::span<const float>> received,
            Instant deadline) override {
    {
      const std::lock_guard lock(mutex_);
      for (std::size_t rank = 0; rank < sent.size(); ++rank) partners_[rank].outgoing = sent[rank];
      has_had_round_ = std::exchange(stage_, Stage::asked) == Stage::done;
    }
    doorbell_.ring();
    std::unique_lock lock(mutex_);
    if (!wake_.wait_until(lock, deadline,
                          [&] { return stage_ == Stage::done || failure_.get(); })) {
      throw overdue();
    }
    if (stage_ != Stage::done) failure_.throw_if_any();
    for (std::size_t rank = 0; rank < received.size(); ++rank) {
      if (rank != self()) received[rank] = partners_[rank].held.front().values();
    }
  }

  CollectiveError overdue() const {
    std::vector<GroupRank> awaited;
    std::string detail;
    for (std::size_t rank = 0; rank < partners_.size(); ++rank) {
      const Partner& partner = partners_[rank];
      if (rank == self() || (stage_ == Stage::under_way && is_served(partner))) continue;
      awaited.push_back(rank_at(rank));
      if (!partner.has_joined && detail.empty()) {
        detail = partner.trouble.empty() ? "there is no link yet" : partner.trouble;
      }
    }
    return timed_out(awaited, detail);
  }

  void on_failure() override {
    doorbell_.ring();
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

  // The loop's side.

  void run() {
    try {
      loop_.run_until_exit(*this);
    } catch (const std::exception& error) {
      abort(error.what());
    }
  }

  void on_tick() override {
    const std::lock_guard lock(mutex_);
    for (std::size_t rank = 0; rank < self(); ++rank) {
      Partner& partner = partners_[rank];
      if (partner.has_joined || partner.link != LinkId::none) continue;
      partner.link = loop_.dial(addresses_[rank]);
      send(partner.link, Note::Kind::hello, roster().self);
    }
  }

  void on_frame(LinkId link, std::span<const std::byte> message, Payload payload) override {
    const std::lock_guard lock(mutex_);
    Note note;
    if (message.size() >= sizeof note) {
      std::memcpy(static_cast<void*>(&note), message.data(), sizeof note);
    }
    const bool is_ours = message.size() >= sizeof note && note.group == roster().id;
    const auto partner = std::ranges::find(partners_, link, &Partner::link);
    if (partner == partners_.end()) {
      if (!is_ours || !admit(link, note)) loop_.close(link);
    } else if (is_ours) {
      hear(static_cast<std::size_t>(partner - partners_.begin()), note,
           message.subspan(sizeof note), std::move(payload));
    } else {
      loop_.close(link);
      lose(*partner, "it sent what is not for this group");
    }
    advance();
  }

  bool is_member(GroupRank rank) const { return index_of(rank) < partners_.size(); }

  bool admit(LinkId link, const Note& note) {
    const bool dials_us = note.rank > roster().self && is_member(note.rank);
    if (note.kind != Note::Kind::hello || !dials_us) return false;
    Partner& partner = partners_[index_of(note.rank)];
    if (partner.has_joined) return false;
    partner.link = link;
    partner.has_joined = true;
    send(link, Note::Kind::hello, roster().self);
    return true;
  }

  void hear(std::size_t rank, const Note& note, std::span<const std::byte> text, Payload payload) {
    Partner& partner = partners_[rank];
    const std::string& name = roster().names[rank];
    if (note.kind == Note::Kind::hello && note.rank == rank_at(rank)) {
      partner.has_joined = true;
    } else if (note.kind == Note::Kind::round && partner.held.size() < kMostHeld) {
      partner.held.push_back(std::move(payload));
    } else if (note.kind != Note::Kind::farewell) {
      failure_.record(CollectiveError(name + " sent a frame out of turn", rank_at(rank)));
    } else if (!farewell_) {
      const std::string_view why(reinterpret_cast<const char*>(text.data()), text.size());
      farewell_.emplace(fmt::format("{} gave up: {}", name, why),
                        is_member(note.rank) ? std::optional(note.rank) : std::nullopt);
    }
  }

  void on_close(LinkId link, std::string_view why) override {
    const std::lock_guard lock(mutex_);
    const auto partner = std::ranges::find(partners_, link, &Partner::link);
    if (partner != partners_.end()) lose(*partner, why);
    advance();
  }

  static void lose(Partner& partner, std::string_view why) {
    partner.link = LinkId::none;
    partner.trouble = why;
  }

  static bool is_served(const Partner& partner) {
    return partner.outgoing.empty() && !partner.held.empty();
  }

  void advance() {
    if (stage_ == Stage::asked && !failure_.get()) {
      for (Partner& partner : partners_) {
        if (has_had_round_ && !partner.held.empty()) partner.held.erase(partner.held.begin());
      }
      stage_ = Stage::under_way;
    }
    if (stage_ == Stage::under_way && !failure_.get()) go_on_with_round();
    const std::optional<CollectiveError> error = failure_.get();
    if (error) say_farewell(*error);
    if (error || is_leaving_) loop_.exit(0);
    if (error || stage_ == Stage::done) wake_.notify_all();
  }

  // A member that has gone matters only if its part is missing: it may simply have finished.
  void go_on_with_round() {
    bool is_whole = true;
    std::optional<std::size_t> lost;
    for (std::size_t rank = 0; rank < partners_.size(); ++rank) {
      Partner& partner = partners_[rank];
      if (rank == self()) continue;
      if (partner.has_joined && !partner.outgoing.empty()) {
        send(partner.link, Note::Kind::round, roster().self, std::exchange(partner.outgoing, {}));
      }
      if (is_served(partner)) continue;
      is_whole = false;
      if (partner.is_lost() && !lost) lost = rank;
    }
    if (is_whole) {
      stage_ = Stage::done;
    } else if (farewell_) {
      failure_.record(*farewell_);
    } else if (lost) {
      failure_.record(CollectiveError(
          fmt::format("lost {}: {}", roster().names[*lost], partners_[*lost].trouble),
          rank_at(*lost)));
    }
  }

  /// Without it the others would blame this member for closing its links.
  void say_farewell(const CollectiveError& error) {
    for (const Partner& partner : partners_) {
      send(partner.link, Note::Kind::farewell, error.peer().value_or(kNobody), {}, error.what());
    }
  }

  void send(LinkId link, Note::Kind kind, GroupRank rank, const Payload& payload = {},
            std::string_view text = {}) {
    if (link == LinkId::none) return;
    const Note note{.group = roster().id, .kind = kind, .rank = rank};
    message_.assign(reinterpret_cast<const char*>(&note), sizeof note).append(text);
    loop_.send(link, std::as_bytes(std::span(message_)), payload);
  }

  const std::vector<Address> addresses_;
  Doorbell doorbell_;

  /// Guards all down to `loop_`, which is the thread's own once it runs.
  std::mutex mutex_;
  std::condition_variable wake_;
  /// By rank. This member's own is unused.
  std::vector<Partner> partners_;
  Stage stage_ = Stage::none;
  /// The first of each partner's `held` is the last round's.
  bool has_had_round_ = false;
  bool is_leaving_ = false;
  std::optional<CollectiveError> farewell_;
  std::string message_;

  EventLoop loop_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Communicator> make_transport_group(Roster roster, std::vector<Address> addresses,
                                                   const Listener& listener, NetOptions options) {
  return std::make_unique<TransportGroup>(std::move(roster), std::move(addresses), listener,
                                          std::move(options));
}

}  // namespace holdfast
