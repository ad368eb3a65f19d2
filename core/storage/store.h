#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/clock.h"
#include "core/storage/files.h"

namespace holdfast {

using Bytes = std::span<const std::byte>;

/// `synced` files outlive a power cut. `cached` ones outlive only the process, and in a bucket
/// reach other processes a second or so later, as do appended lines.
enum class Durability : std::uint8_t { cached, synced };

/// A file that is written piece by piece, for one thread at a time. Nobody sees it, and any old one
/// stays, unless `finish` returns: it is synced by then. All of this blocks, the destructor too.
class Upload {
 public:
  virtual ~Upload() = default;

  virtual void append(Bytes bytes) = 0;
  virtual void finish() = 0;
};

/// A tree of files that all hosts share: the model directory. Names are relative, with "/" between
/// their parts. Calls block, any thread may make them, and each throws Error with the file's full
/// name and the reason.
class Store {
 public:
  virtual ~Store() = default;

  /// The name as a user would find it, for messages.
  virtual std::string locate(std::string_view name) const = 0;

  /// Replaces the file with `parts`, end to end, and makes its folders. A reader sees the old file
  /// or the new one, and a failure leaves the old.
  virtual void write(std::string_view name, std::span<const Bytes> parts,
                     Durability durability) = 0;
  /// Replaces the file as `write` does, in bounded memory. The store must outlive the result.
  virtual std::unique_ptr<Upload> begin_write(std::string_view name) = 0;
  /// Adds whole lines to the end of a file, which it makes if need be. A last line that a crash or
  /// a full disk left unfinished is dropped first.
  virtual void append(std::string_view name, std::string_view lines) = 0;
  /// Waits, for at most `timeout`, until other processes see all that this one has written.
  virtual void flush(Duration /*timeout*/) {}
  /// Throws DirectoryLost if the job may write here no more.
  virtual void check_fence() const {}

  /// Nothing if there is no such file.
  virtual std::optional<std::uint64_t> size(std::string_view name) const = 0;
  virtual std::optional<std::string> read_text(std::string_view name) const = 0;
  /// Fills `into`, or throws: Unavailable, unless the file is missing or too short.
  virtual void read(std::string_view name, std::uint64_t offset,
                    std::span<std::byte> into) const = 0;
  /// For many reads, none of which sees a file that has replaced this one. The store must outlive
  /// the result.
  virtual std::unique_ptr<ReadableFile> open(std::string_view name) const = 0;
  /// How many bytes can be read in the time that it takes to begin another read.
  virtual std::size_t seek_bytes() const = 0;

  /// The sorted names, without `folder`, of the files and folders directly in it, if it exists.
  virtual std::vector<std::string> list(std::string_view folder) const = 0;
  /// Removes a file, or a folder with all that it holds, if it exists.
  virtual void remove(std::string_view name) = 0;

  void write_text(std::string_view name, std::string_view text, Durability durability) {
    const Bytes bytes = std::as_bytes(std::span(text));
    write(name, {&bytes, 1}, durability);
  }
};

}  // namespace holdfast
