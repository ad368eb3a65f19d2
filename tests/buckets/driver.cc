// Makes the storage call that each line of input names, as a JSON array, and answers with a line.
// Its argument is the model directory. Large values travel in files.

#include <fcntl.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <nlohmann/json.hpp>

#include <unistd.h>
#include "core/base/error.h"
#include "core/base/exit_status.h"
#include "core/storage/file.h"
#include "core/storage/files.h"
#include "core/storage/held_lease.h"
#include "core/storage/lease_watch.h"
#include "core/storage/model_directory.h"

namespace holdfast {
namespace {

using Json = nlohmann::json;

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json to_json(const FileEntry& entry) {
  return Json::array({entry.name, entry.is_folder ? Json("folder") : Json(entry.size)});
}

class Driver {
 public:
  explicit Driver(std::string location) : location_(std::move(location)) {}

  Json answer(const Json& call) {
    try {
      const std::string verb = call.at(0);
      const std::string name = call.at(1);
      return {{"value", verb.starts_with("files.") ? on_files(verb, name, call)
                                                   : on_directory(verb, name, call)}};
    } catch (const InputError& error) {
      return {{"input_error", error.what()}};
    } catch (const Error& error) {
      return {{"error", error.what()}};
    }
  }

 private:
  Json on_files(const std::string& verb, const std::string& path, const Json& call) {
    if (verb == "files.stat") {
      const std::optional<FileEntry> entry = files_->stat(path);
      return entry ? to_json(*entry) : Json();
    }
    if (verb == "files.list") {
      Json entries = Json::array();
      for (const FileEntry& entry : files_->list(path)) entries.push_back(to_json(entry));
      return entries;
    }
    if (verb == "files.open") return (file_ = files_->open(path))->size();
    expect(verb == "files.read", "the call is known");
    std::string text(call.at(3).get<std::size_t>(), '\0');
    file_->read(call.at(2), std::as_writable_bytes(std::span(text)));
    return text;
  }

  Json on_directory(const std::string& verb, const std::string& name, const Json& call) {
    if (!directory_) directory_ = open_model_directory(location_);
    ModelDirectory& directory = *directory_;
    if (verb == "size") return or_null(directory.size(name));
    if (verb == "read_text") return or_null(directory.read_text(name));
    if (verb == "list") return directory.list(name);
    if (verb == "secret") return directory.secret(name);
    if (verb == "is_live") return live_lease(directory).has_value();
    if (verb == "claim") return claim(Term{std::stoull(name)});
    if (verb == "download") {
      std::vector<std::byte> bytes(directory.size(name).value_or(0));
      directory.read(name, 0, bytes);
      File::open(call.at(2).get<std::string>(), O_WRONLY | O_CREAT | O_TRUNC).write(bytes);
    } else if (verb == "upload") {
      const std::string text = File::open(call.at(2).get<std::string>(), O_RDONLY).read_text();
      const Bytes all = std::as_bytes(std::span(text));
      const std::vector<Bytes> parts{all.first(all.size() / 3), {}, all.subspan(all.size() / 3)};
      directory.write(name, parts, Durability::synced);
    } else if (verb == "stream") {
      stream(name, File::open(call.at(2).get<std::string>(), O_RDONLY).read_text());
    } else if (verb == "write" || verb == "cache") {
      directory.write_text(name, call.at(2).get<std::string>(),
                           verb == "write" ? Durability::synced : Durability::cached);
    } else if (verb == "append") {
      directory.append(name, call.at(2).get<std::string>());
    } else if (verb == "flush") {
      directory.flush(std::chrono::minutes(1));
    } else if (verb == "remove") {
      directory.remove(name);
    } else {
      expect(verb == "release", "the call is known");
      hold_.reset();
    }
    return {};
  }

  void stream(const std::string& name, std::string_view text) {
    constexpr std::size_t kPiece = 1'000'003;
    const std::unique_ptr<Upload> upload = directory_->begin_write(name);
    for (std::size_t done = 0; done < text.size(); done += kPiece) {
      upload->append(std::as_bytes(std::span(text.substr(done, kPiece))));
    }
    upload->finish();
  }

  bool claim(Term term) {
    const Lease lease{.term = term,
                      .holder = static_cast<Incarnation>(::getpid()),
                      .length = directory_->lease_length()};
    if (!claim_lease(*directory_, lease)) return false;
    hold_.emplace(*directory_, lease).keep_renewing();
    return true;
  }

  std::string location_;
  std::unique_ptr<Files> files_ = make_files();
  std::unique_ptr<ReadableFile> file_;
  std::unique_ptr<ModelDirectory> directory_;
  std::optional<HeldLease> hold_;
};

}  // namespace
}  // namespace holdfast

int main(int argc, char** argv) {
  if (argc != 2 || std::signal(SIGPIPE, SIG_IGN) == SIG_ERR) return holdfast::kBadInput;
  holdfast::Driver driver(argv[1]);
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << driver.answer(holdfast::Json::parse(line)) << '\n' << std::flush;
  }
}
