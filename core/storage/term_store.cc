#include "core/storage/term_store.h"

#include "core/storage/lease.h"

namespace holdfast {
namespace {

class CheckedUpload final : public Upload {
 public:
  CheckedUpload(const Store& store, std::unique_ptr<Upload> upload)
      : store_(store), upload_(std::move(upload)) {}

  void append(Bytes bytes) override { upload_->append(bytes); }
  void finish() override {
    store_.check_fence();
    upload_->finish();
  }

 private:
  const Store& store_;
  std::unique_ptr<Upload> upload_;
};

}  // namespace

void TermStore::check_fence() const {
  if (const std::optional<Lease> later = later_lease(store_, term_, holder_)) {
    throw Deposed("the master has moved to " + later->host);
  }
}

void TermStore::write(std::string_view name, std::span<const Bytes> parts, Durability durability) {
  if (durability == Durability::synced || checks_ == Checks::all) check_fence();
  store_.write(name, parts, durability);
}

std::unique_ptr<Upload> TermStore::begin_write(std::string_view name) {
  return std::make_unique<CheckedUpload>(*this, store_.begin_write(name));
}

void TermStore::append(std::string_view name, std::string_view lines) {
  check_fence();
  store_.append(name, lines);
}

void TermStore::remove(std::string_view name) {
  check_fence();
  store_.remove(name);
}

}  // namespace holdfast
