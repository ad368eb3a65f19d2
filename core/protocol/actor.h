#pragma once

#include <variant>

#include "core/base/log.h"
#include "core/job/job.h"
#include "core/net/runtime.h"
#include "core/params/row_bounds.h"
#include "core/protocol/codec.h"
#include "core/provider/description.h"
#include "core/storage/store.h"

namespace holdfast {

/// What a process knows from its start. It never changes, so background tasks may read it.
struct ProcessConfig {
  Job job;
  ModelDescription model;
  Blocks blocks;
  RowBounds row_bounds;
  /// The kind of memory for tensors that other processes read.
  Memory memory = Memory::shared;
  Hello hello;
  /// Where the master of `term` is. A supervisor that has not heard one yet knows no term.
  Address master;
  Term term = Term::none;
  /// Where the launcher says that any chief's first master is, if it says.
  std::optional<Address> chief;
  Duration lease_length = std::chrono::seconds(1);

  Incarnation self() const { return hello.identity.incarnation; }
  bool has_tables() const { return !model.layout.tables.empty(); }
  bool evaluates_periodically() const { return holdfast::evaluates_periodically(job, model); }
  Duration wait_limit() const { return from_seconds(job.cluster.wait_seconds); }
  Duration timeout() const { return from_seconds(job.cluster.timeout_seconds); }
};

/// A process's view of the world, shared by the parts of its state machine. It belongs to the
/// node's thread; `config`, `store` and `log` may also be used by background tasks.
class Context {
 public:
  /// `runtime` and `store` must outlive the context.
  Context(ProcessConfig config, Runtime& runtime, Store& store, Log log)
      : config(std::move(config)), runtime(runtime), store(store), log(std::move(log)) {}

  Instant now() const { return runtime.now(); }

  /// Does nothing on LinkId::none.
  template <class Body>
  void send(LinkId link, const Body& body, const Payload& payload = {}) {
    if (link != LinkId::none) runtime.send(link, codec_.encode(&body), payload);
  }

  const ProcessConfig config;
  Runtime& runtime;
  Store& store;
  const Log log;

 private:
  Codec codec_;
};

/// The body of `message` if it is a `Body`, or null.
template <class Body>
const Body* as(Message message) {
  const Body* const* body = std::get_if<const Body*>(&message);
  return body != nullptr ? *body : nullptr;
}

/// A node that speaks in messages. A link that sends anything else is closed.
class Actor : public Node {
 public:
  /// `context` must outlive the actor.
  explicit Actor(Context& context) : context_(context) {}

  void on_frame(LinkId link, std::span<const std::byte> bytes, Payload payload) final;

 protected:
  /// `message` lasts for the call.
  virtual void on_message(LinkId link, Message message, Payload payload) = 0;

  Context& context_;

 private:
  Codec codec_;
};

}  // namespace holdfast
