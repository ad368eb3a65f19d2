#include "core/net/event_loop.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/awake_clock.h"
#include "core/base/error.h"
#include "core/base/thread_pool.h"
#include "core/net/acceptor.h"
#include "core/net/link.h"
#include "core/net/rate_limited_log.h"
#include "core/net/reactor.h"
#include "core/net/resolver.h"
#include "core/net/task_thread.h"

namespace holdfast {
namespace {

constexpr std::size_t kMaxUnprovenLinks = 128;
constexpr Duration kLateTick = 4 * kTick;

}  // namespace

// The node's actions only queue things. When its handler has returned, `dispatch` writes the frames
// and wakes the threads; when the reactor's event is over, `settle` removes the links that have
// ended. So the node is never called from inside its own call, nor a link destroyed while in use.
// Helper threads move the large payloads of several links at once, but only while this one waits.
class EventLoop::Impl {
 public:
  explicit Impl(NetOptions options)
      : options_(std::move(options)),
        log_(options_.log),
        doorbell_watch_(reactor_, doorbell_->file(), [this] { on_doorbell(); }) {}

  void accept_from(FileDescriptor socket) {
    if (!socket) return;
    acceptors_.emplace_back(
        reactor_, std::move(socket),
        Acceptor::Owner{.admit = [this](FileDescriptor arrival) { admit(std::move(arrival)); },
                        .make_room = [this] { return make_room(); }});
  }

  void on_signal(int signal, std::function<void()> handler) {
    reactor_.on_signal(signal, [this, handler = std::move(handler)] {
      if (!status_) handler();
      settle();
    });
  }

  void on_ring(const Doorbell& doorbell, std::function<void()> handler) {
    ring_watch_.emplace(reactor_, doorbell.file(), [this, &doorbell, handler = std::move(handler)] {
      doorbell.silence();
      if (!status_) handler();
      ring_watch_->await_readable();
      settle();
    });
    ring_watch_->await_readable();
  }

  int run_until_exit(Node& node) {
    expect(node_ == nullptr, "a loop runs once");
    node_ = &node;
    doorbell_watch_.await_readable();
    reactor_.repeat(kTick, [this] { on_tick(); });
    on_tick();
    reactor_.run();
    return status_.value();
  }

  LinkId dial(const Address& address) {
    const LinkId id = add_link();
    if (status_) {
      close(id);
    } else {
      links_.at(id).dial(address, resolver_);
    }
    return id;
  }

  void send(LinkId id, std::span<const std::byte> message, const Payload& payload) {
    if (Link* link = touch(id)) link->send(message, payload);
  }

  void close(LinkId id) {
    if (Link* link = touch(id)) link->close();
  }

  void run(Background thread, Work work, Done done) {
    threads_.at(static_cast<std::size_t>(thread)).add({std::move(work), std::move(done)});
  }

  void flush() { dispatch(); }

  void exit(int status) {
    if (status_) return;
    status_ = status;
    acceptors_.clear();
    for (const auto& entry : links_) close(entry.first);
  }

 private:
  Link* find(LinkId id) {
    const auto found = links_.find(id);
    return found == links_.end() ? nullptr : &found->second;
  }

  /// Finds a link, and has the next `dispatch` look at it.
  Link* touch(LinkId id) {
    if (touched_.empty() || touched_.back() != id) touched_.push_back(id);
    return find(id);
  }

  LinkId add_link() {
    const LinkId id{++last_id_};
    links_.try_emplace(id, reactor_, options_, [this, id] { on_ready(id); });
    touch(id);
    return id;
  }

  void on_ready(LinkId id) {
    const Link& link = links_.at(id);
    if (options_.threads > 1 && (link.has_bulk_to_read() || link.has_bulk_to_write())) {
      if (bulky_.empty()) reactor_.defer([this] { take_bulky_turns(); });
      bulky_.push_back(id);
      return;
    }
    take_turn(id);
    settle();
  }

  void take_bulky_turns() {
    std::erase_if(bulky_, [this](LinkId id) { return find(id) == nullptr; });
    share(
        bulky_, [](const Link& /*link*/) { return true; },
        [](Link& link) {
          if (link.has_bulk_to_write()) link.write_bulk();
          link.read_bulk();
        });
    for (const LinkId id : bulky_) deliver(id);
    bulky_.clear();
    settle();
  }

  /// Calls `work` once for each of the links that is `wanted`, on several threads if there are
  /// several.
  template <class Wanted, class Work>
  void share(std::span<const LinkId> ids, const Wanted& wanted, const Work& work) {
    shared_.clear();
    for (const LinkId id : ids) {
      if (Link* link = find(id); link != nullptr && wanted(*link)) shared_.push_back(link);
    }
    std::ranges::sort(shared_);
    shared_.erase(std::ranges::unique(shared_).begin(), shared_.end());
    if (shared_.size() == 1) return work(*shared_.front());
    if (shared_.empty()) return;
    if (!helpers_) helpers_.emplace(options_.threads);
    helpers_->share_each(shared_.size(), [&](std::size_t index) { work(*shared_[index]); });
  }

  void take_turn(LinkId id) {
    links_.at(id).begin_turn();
    deliver(id);
  }

  void deliver(LinkId id) {
    Link& link = links_.at(id);
    while (std::optional<Frame> frame = link.receive()) {
      node_->on_frame(id, frame->message, std::move(frame->payload));
      dispatch();
    }
    touch(id);
  }

  void on_tick() {
    // After a long handler, read what came meanwhile, or the node would take its peers for silent.
    if (awake_now() - ticked_ > kLateTick) {
      for (const auto& entry : links_) take_turn(entry.first);
    }
    const Instant now = ticked_ = awake_now();
    for (auto& [id, link] : links_) touch(id)->tick(now);
    for (Acceptor& acceptor : acceptors_) acceptor.resume();
    if (!status_) node_->on_tick();
    settle();
  }

  void on_doorbell() {
    doorbell_->silence();
    for (TaskThread& thread : threads_) thread.collect(finished_);
    for (BackgroundTask& slot : finished_) {
      const BackgroundTask task = std::move(slot);
      if (!status_ && task.done) task.done(task.error);
      dispatch();
    }
    finished_.clear();
    // It may have been the resolver that rang.
    for (const auto& [id, link] : links_) {
      if (link.is_connecting()) take_turn(id);
    }
    doorbell_watch_.await_readable();
    settle();
  }

  void dispatch() {
    if (options_.threads > 1 && touched_.size() > 1)
      share(touched_, std::mem_fn(&Link::has_bulk_to_write), std::mem_fn(&Link::write_bulk));
    for (const LinkId id : touched_) {
      Link* link = find(id);
      if (link == nullptr) continue;
      link->flush();
      if (link->has_ended()) ended_.push_back(id);
    }
    touched_.clear();
    for (TaskThread& thread : threads_) thread.submit();
  }

  void settle() {
    dispatch();
    // What ends because of an `on_close` waits for the next event. Otherwise a node that redials at
    // once, and fails at once, would never let the loop go on.
    do {
      for (const LinkId id : std::exchange(ended_, {})) {
        remove_link(id);
        dispatch();
      }
    } while (status_ && !ended_.empty());
    if (status_ && links_.empty()) reactor_.stop();
  }

  void remove_link(LinkId id) {
    const Link* link = find(id);
    if (link == nullptr) return;
    // If the node closes the link in these calls, it gets no `on_close`.
    if (link->has_wrong_key() && link->is_known() && !link->is_closed()) node_->on_wrong_key(id);
    if (link->has_other_build() && link->is_known() && !link->is_closed())
      node_->on_other_build(id);
    const bool tells_node = link->is_known() && !link->is_closed();
    const std::string why = link->why_ended();
    if (!link->is_known() && !link->is_closed()) {
      log_.write(fmt::format("dropped a connection from {}: {}", link->peer(), why), awake_now());
    }
    links_.erase(id);
    if (tells_node) node_->on_close(id, why);
  }

  void admit(FileDescriptor socket) {
    if (count_strangers() >= kMaxUnprovenLinks) evict_stranger();
    const LinkId id = add_link();
    links_.at(id).accept(std::move(socket));
    strangers_.push_back(id);
  }

  bool make_room() {
    log_.write(with_errno("cannot accept a connection"), awake_now());
    if (count_strangers() == 0) return false;
    evict_stranger();
    return true;
  }

  std::size_t count_strangers() {
    std::erase_if(strangers_, [this](LinkId id) {
      const Link* link = find(id);
      return link == nullptr || !link->is_unproven();
    });
    return strangers_.size();
  }

  /// Drops the oldest of the larger group, the silent or those that have said hello. A real peer
  /// passes quickly through both, so a flood of either kind pushes out only its own.
  void evict_stranger() {
    const auto is_silent = [this](LinkId id) { return links_.at(id).is_silent(); };
    const bool most_are_silent =
        2 * static_cast<std::size_t>(std::ranges::count_if(strangers_, is_silent)) >=
        strangers_.size();
    const LinkId victim = *std::ranges::find(strangers_, most_are_silent, is_silent);
    links_.at(victim).end("it had not proved the job's key, and others were waiting");
    remove_link(victim);
  }

  NetOptions options_;
  RateLimitedLog log_;
  Reactor reactor_;
  std::shared_ptr<const Doorbell> doorbell_ = std::make_shared<const Doorbell>();
  Watch doorbell_watch_;
  std::optional<Watch> ring_watch_;
  Resolver resolver_{doorbell_};
  std::list<Acceptor> acceptors_;

  Node* node_ = nullptr;
  std::optional<int> status_;
  Instant ticked_ = awake_now();

  std::uint64_t last_id_ = 0;
  std::map<LinkId, Link> links_;
  /// `touched_`, `ended_` and `strangers_` may name links that have gone.
  std::vector<LinkId> touched_;
  std::vector<LinkId> ended_;
  /// Accepted and not yet proven, oldest first.
  std::vector<LinkId> strangers_;

  /// Ready, and waiting for the other ready links that have much to move. They too may have gone.
  std::vector<LinkId> bulky_;
  std::vector<Link*> shared_;
  /// Started when two links first have much to move.
  std::optional<ThreadPool> helpers_;

  std::vector<BackgroundTask> finished_;
  /// In the order of Background.
  std::array<TaskThread, kBackgroundThreads> threads_{{{"compute", *doorbell_},
                                                       {"bulk-io", *doorbell_},
                                                       {"small-io", *doorbell_},
                                                       {"exchange", *doorbell_}}};
};

EventLoop::EventLoop(NetOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}

EventLoop::~EventLoop() = default;

void EventLoop::accept_from(Listener listener) {
  impl_->accept_from(std::move(listener.tcp));
  impl_->accept_from(std::move(listener.local));
}

void EventLoop::on_signal(int signal, std::function<void()> handler) {
  impl_->on_signal(signal, std::move(handler));
}

void EventLoop::on_ring(const Doorbell& doorbell, std::function<void()> handler) {
  impl_->on_ring(doorbell, std::move(handler));
}

int EventLoop::run_until_exit(Node& node) { return impl_->run_until_exit(node); }

Instant EventLoop::now() const { return awake_now(); }

LinkId EventLoop::dial(const Address& address) { return impl_->dial(address); }

void EventLoop::send(LinkId link, std::span<const std::byte> message, const Payload& payload) {
  impl_->send(link, message, payload);
}

void EventLoop::flush() { impl_->flush(); }
void EventLoop::close(LinkId link) { impl_->close(link); }

void EventLoop::run(Background thread, Work work, Done done) {
  impl_->run(thread, std::move(work), std::move(done));
}

void EventLoop::exit(int status) { impl_->exit(status); }

}  // namespace holdfast
