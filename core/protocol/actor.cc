#include "core/protocol/actor.h"

#include "core/base/error.h"

namespace holdfast {

void Actor::on_frame(LinkId link, std::span<const std::byte> bytes, Payload payload) {
  Message message;
  try {
    message = codec_.decode(bytes);
  } catch (const Error& error) {
    context_.runtime.close(link);
    on_close(link, error.what());
    return;
  }
  on_message(link, message, std::move(payload));
}

}  // namespace holdfast
