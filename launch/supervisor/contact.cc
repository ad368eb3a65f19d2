#include "launch/supervisor/contact.h"

#include "core/storage/file_names.h"
#include "report/json.h"

namespace holdfast {

void write_contact(Store& store, const Contact& contact) {
  const Json json = {{"master", contact.master},
                     {"workers", contact.replica_counts.workers},
                     {"servers", contact.replica_counts.servers}};
  store.write_text(kContactFile, dump(json), Durability::synced);
}

std::optional<Contact> read_contact(const Store& store) {
  return read_json(store, kContactFile, [](const Json& json) {
    return Contact{
        .master = json.at("master"),
        .replica_counts = {.workers = json.at("workers"), .servers = json.at("servers")}};
  });
}

}  // namespace holdfast
