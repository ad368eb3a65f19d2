#include "worker/server_rows.h"

#include "core/base/error.h"

namespace holdfast {

bool ServerRows::look_up(std::vector<Lookup>& lookups) try {
  copy_rows(context_.config.model.layout.tables, channel_.pull(lookups), {&lookups, 1});
  return true;
} catch (const Error&) {
  return false;
}

void ServerRows::begin(const Placement& placement, Step version) {
  channel_.open();
  if (!can_wait_ || !context_.config.has_tables() || placement.shards.empty())
    return channel_.close();
  shards_.emplace(context_, placement, context_.config.blocks).pull_rows_as_saved();
  version_ = version;
}

void ServerRows::end() {
  asked_.reset();
  shards_.reset();
}

void ServerRows::advance(View view) {
  if (!shards_) return;
  if (const std::vector<Lookup>* lookups = channel_.take_request()) {
    shards_->pull_rows(version_, {lookups, 1});
    asked_ = context_.now();
  }
  if (!asked_) return;
  const ShardClient::RowsState state = shards_->rows_state();
  if (state == ShardClient::RowsState::pulled) {
    channel_.answer(shards_->rows());
  } else if (state == ShardClient::RowsState::gone || view != shards_->view() ||
             context_.now() - *asked_ > context_.config.timeout()) {
    context_.log("reads the rows from the checkpoint, since the servers do not give them");
    channel_.close();
  } else {
    shards_->redial();
    return;
  }
  asked_.reset();
}

bool ServerRows::received(LinkId link, Message message, const Payload& payload) {
  return shards_ && shards_->received(link, message, payload);
}

bool ServerRows::closed(LinkId link, std::string_view why) {
  return shards_ && shards_->closed(link, why);
}

}  // namespace holdfast
