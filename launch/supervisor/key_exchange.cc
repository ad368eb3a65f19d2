#include "launch/supervisor/key_exchange.h"

#include <fmt/core.h>

#include "core/base/hash.h"
#include "core/storage/file_names.h"
#include "core/storage/url.h"
#include "launch/supervisor/host.h"
#include "launch/supervisor/run_info.h"

namespace holdfast {

std::optional<JobKey> key_for(ModelDirectory& directory) {
  const std::string salt = directory.secret(kSaltFile);
  const std::optional<std::string> given = environment("HOLDFAST_KEY");
  if (!given && is_url(directory.locate(""))) return std::nullopt;
  return JobKey::derive(given ? *given : directory.secret(kKeyFile), salt);
}

std::uint64_t mark_of(const JobKey& key) {
  constexpr std::string_view kPurpose = "the mark of a job's key";
  return hash_bytes(key.sign(std::as_bytes(std::span(kPurpose))));
}

void answer_key_requests(Store& store, const JobKey& key) {
  const std::vector<std::string> public_keys = store.list(kKeyRequestsFolder);
  if (public_keys.empty() || read_run(store).value_or(RunInfo{}).key_mark != mark_of(key)) return;
  for (const std::string& public_key : public_keys) {
    std::string box;
    try {
      box = seal(key.to_hex(), public_key);
    } catch (const Error&) {
      continue;  // The name is no public key, so the file is no request.
    }
    store.write_text(fmt::format("{}/{}", kKeyAnswersFolder, public_key), box, Durability::synced);
    store.remove(fmt::format("{}/{}", kKeyRequestsFolder, public_key));
  }
}

KeyRequest::~KeyRequest() {
  try {
    for (const std::string_view folder : {kKeyRequestsFolder, kKeyAnswersFolder})
      store_.remove(file_in(folder));
  } catch (const Error&) {
    return;  // They are small, and of no use to anyone else.
  }
}

std::string KeyRequest::file_in(std::string_view folder) const {
  return fmt::format("{}/{}", folder, recipient_.public_key());
}

void KeyRequest::post() {
  store_.write_text(file_in(kKeyRequestsFolder), own_host() + "\n", Durability::synced);
}

std::optional<JobKey> KeyRequest::poll(std::uint64_t mark) {
  const std::optional<std::string> box = store_.read_text(file_in(kKeyAnswersFolder));
  if (!box) return std::nullopt;
  const JobKey key = JobKey::from_hex(recipient_.open(*box));
  if (mark_of(key) == mark) return key;
  store_.remove(file_in(kKeyAnswersFolder));
  recipient_ = BoxRecipient();
  post();
  return std::nullopt;
}

}  // namespace holdfast
