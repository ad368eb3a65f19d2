#include "core/protocol/codec.h"

#include "core/base/error.h"
#include "core/base/serialize.h"

namespace holdfast {
namespace {

template <std::size_t Index = 0>
Message read_kind(std::size_t kind, std::span<const std::byte>& in, Messages::OneOfEach& messages) {
  if constexpr (Index == std::variant_size_v<Message>) {
    throw Error("a message is of no known kind");
  } else {
    if (kind != Index) return read_kind<Index + 1>(kind, in, messages);
    deserialize(in, std::get<Index>(messages));
    return &std::get<Index>(messages);
  }
}

}  // namespace

std::span<const std::byte> Codec::encode(Message message) {
  encoded_.clear();
  serialize(encoded_, static_cast<std::uint8_t>(message.index()));
  std::visit([&](const auto* body) { serialize(encoded_, *body); }, message);
  return encoded_;
}

Message Codec::decode(std::span<const std::byte> bytes) {
  std::uint8_t kind = 0;
  deserialize(bytes, kind);
  const Message message = read_kind(kind, bytes, decoded_);
  if (!bytes.empty()) throw Error("a message goes on after its end");
  return message;
}

}  // namespace holdfast
