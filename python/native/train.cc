// What `holdfast.train` calls to put tables where the command's replicas can read them.

#include <filesystem>

#include "core/base/hash.h"
#include "core/storage/file_names.h"
#include "core/storage/lease_watch.h"
#include "core/storage/model_directory.h"
#include "core/storage/url.h"
#include "launch/platforms/platform.h"
#include "launch/preflight.h"
#include "launch/stored_job.h"
#include "python/native/handle.h"
#include "python/native/table_encoder.h"

namespace holdfast {
namespace {

constexpr std::string_view kTablesFolder = "control/tables";

/// A job that is to be trained, and its directory.
struct TableJob final : Handle {
  TableJob(const Json& arguments, const std::string& location)
      : model_dir(absolute_location(location)),
        job(load_job_for(model_dir, path_in(arguments.at("job_file")),
                         arguments.at("overrides").get<std::vector<std::string>>())),
        store(open_model_directory(model_dir)) {}

  std::string model_dir;
  Job job;
  std::unique_ptr<ModelDirectory> store;
};

void make_private_folder(const std::filesystem::path& folder) {
  std::error_code error;
  create_directories(folder, error);
  if (!error) permissions(folder, std::filesystem::perms::owner_all, error);
  if (error) throw InputError(fmt::format("cannot make {}: {}", folder.string(), error.message()));
}

/// Encodes the table twice: for its digest, and then into a folder of that name. So every process
/// of a job arrives at one path, and another table never replaces one that a job is reading.
///
/// The file ends with the digest, since the end is among what is compared of large files.
class TableWriter final : public SteppedWork {
 public:
  TableWriter(const TableJob& owner, const Json& table)
      : owner_(owner), table_(table, owner.job), encoder_(std::in_place, table_, owner.job) {
    if (table_.rows() == 0) throw InputError(table_.name() + " has no rows");
  }

  Json advance() override {
    chunk_ = encoder_->next(upload_ ? fmt::format("{:016x}", digest_) : "");
    return upload_ ? write_chunk() : digest_chunk();
  }

 private:
  Json digest_chunk() {
    digest_ = RandomKey(digest_).with(hash_text(chunk_)).bits(0);
    if (!encoder_->is_done()) return {};
    check_model_dir(owner_.model_dir);
    if (!is_url(owner_.model_dir)) make_private_folder(owner_.store->locate(kTablesFolder));
    if (owner_.store->size(file_name())) return location();
    upload_ = owner_.store->begin_write(file_name());
    encoder_.emplace(table_, owner_.job);
    return {};
  }

  Json write_chunk() {
    upload_->append(std::as_bytes(std::span(chunk_)));
    if (!encoder_->is_done()) return {};
    upload_->finish();
    return location();
  }

  /// A holdout depends on the last part, which therefore has no digest in it.
  std::string file_name() const {
    return fmt::format("{}/{:016x}/{}.parquet", kTablesFolder, digest_, table_.name());
  }

  Json location() const {
    const std::string path = owner_.store->locate(file_name());
    return std::vector<unsigned char>(path.begin(), path.end());
  }

  const TableJob& owner_;
  MemoryTable table_;
  std::optional<TableEncoder> encoder_;
  std::string chunk_;
  std::uint64_t digest_ = 0;
  /// Null until the digest is known.
  std::unique_ptr<Upload> upload_;
};

}  // namespace

/// Reads the job as the command will, and says which columns it wants of a table.
extern "C" char* holdfast_open_job(const char* text) {
  return answer(text, [](const Json& arguments) {
    const std::string model_dir = model_dir_of({.model_dir = path_in(arguments.at("model_dir"))});
    auto opened = std::make_unique<TableJob>(arguments, model_dir);
    const Json columns = wanted_columns(opened->job);
    return Json{{"columns", columns}, {"handle", hand_over(std::move(opened))}};
  });
}

/// Work that writes a table for the job, and gives the file's path.
extern "C" char* holdfast_write_table(const char* text) {
  return answer(text, [](const Json& arguments) -> Json {
    return hand_over(std::make_unique<TableWriter>(handle_in<TableJob>(arguments.at("job")),
                                                   arguments.at("table")));
  });
}

/// Removes the written tables, unless other processes are still training on them.
extern "C" char* holdfast_remove_tables(const char* text) {
  return answer(text, [](const Json& arguments) {
    ModelDirectory& store = *handle_in<TableJob>(arguments.at("job")).store;
    if (!store.list(kTablesFolder).empty() && !live_lease(store)) store.remove(kTablesFolder);
    return Json();
  });
}

}  // namespace holdfast
