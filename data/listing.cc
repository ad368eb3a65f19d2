#include "data/listing.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "core/base/error.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "data/data_file.h"
#include "data/parallel.h"

namespace holdfast {
namespace {

std::size_t shared_length(std::string_view a, std::string_view b) {
  return static_cast<std::size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

[[noreturn]] void refuse_listing() { throw InputError("the job's list of data files is damaged"); }

/// Takes a hexadecimal number, and the character that ends it.
std::uint64_t take_number(std::string_view& text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, 16);
  if (error != std::errc() || end == text.end()) refuse_listing();
  text = {end + 1, text.end()};
  return number;
}

/// Takes the letter that marks a number which may be left out, if it comes next.
bool take_mark(std::string_view& text, char mark) {
  if (!text.starts_with(mark)) return false;
  text.remove_prefix(1);
  return true;
}

// Checkpoints store the digests, so the ways in which they are made may never change.
constexpr std::uint64_t kMostDigestedFiles = 1024;

std::uint64_t digest_in_chunks(const DataFile& file) {
  constexpr std::uint64_t kChunkBytes = 1 << 20;
  std::vector<std::byte> buffer(std::min(file.size(), kChunkBytes));
  std::vector<std::uint64_t> digests;
  for (std::uint64_t offset = 0; offset < file.size(); offset += kChunkBytes) {
    const auto chunk = std::span(buffer).first(std::min(kChunkBytes, file.size() - offset));
    file.read(offset, chunk);
    digests.push_back(hash_bytes(chunk));
  }
  return hash_bytes(std::as_bytes(std::span(digests)));
}

std::uint64_t digest_pieces(const DataFile& file, std::uint64_t pieces, std::uint64_t piece_bytes) {
  std::vector<std::byte> bytes(std::min(file.size(), pieces * piece_bytes));
  if (bytes.size() == file.size()) {
    if (!bytes.empty()) file.read(0, bytes);
    return hash_bytes(bytes);
  }
  // The end comes first: that is where gzip keeps a checksum of it all.
  const std::uint64_t last = file.size() - piece_bytes;
  for (std::uint64_t i = 0; i < pieces; ++i) {
    file.read(last - (i == 0 ? 0 : i * last / (pieces - 1)),
              std::span(bytes).subspan(i * piece_bytes, piece_bytes));
  }
  return hash_bytes(bytes);
}

std::function<std::uint64_t(const DataFile&)> digester_of(const Listing& listing) {
  constexpr std::uint64_t kPieces = 64;
  constexpr std::uint64_t kPieceBytes = 16 << 10;
  if (listing.bytes() <= kQuicklyDigestedBytes) {
    return [](const DataFile& file) { return digest_pieces(file, 1, kQuicklyDigestedBytes); };
  }
  if (listing.bytes() <= listing.digested_bytes) return digest_in_chunks;
  const std::uint64_t pieces = std::max(kPieces / listing.files.size(), 1UL);
  return [pieces](const DataFile& file) { return digest_pieces(file, pieces, kPieceBytes); };
}

/// The length of the folder that holds all the files.
std::size_t root_length(const Listing& listing) {
  std::string_view root = listing.files.empty() ? "" : std::string_view(listing.files[0].path);
  for (const ListedFile& file : listing.files)
    root = root.substr(0, shared_length(root, file.path));
  return root.rfind('/') + 1;
}

std::string some_of(const std::vector<std::string_view>& paths, std::string_view what_one,
                    std::string_view what_many) {
  constexpr std::size_t kShown = 3;
  const auto shown = std::span(paths).first(std::min(paths.size(), kShown));
  const std::size_t more = paths.size() - shown.size();
  return fmt::format("{}{} {}", fmt::join(shown, ", "),
                     more > 0 ? fmt::format(" and {} more", with_commas(more)) : "",
                     paths.size() == 1 ? what_one : what_many);
}

}  // namespace

std::uint64_t Listing::bytes() const {
  std::uint64_t total = 0;
  for (const ListedFile& file : files) total += file.bytes;
  return total;
}

std::uint64_t Listing::digest() const {
  std::vector<std::uint64_t> numbers{block_bytes, holdout_block, holdout_record};
  for (const ListedFile& file : files) {
    numbers.insert(numbers.end(), {file.bytes, file.digest});
    if (file.name_hash != 0) numbers.push_back(file.name_hash);
    if (file.partition_hash != 0) numbers.push_back(file.partition_hash);
    numbers.insert(numbers.end(), file.records_before.begin(), file.records_before.end());
  }
  return hash_bytes(std::as_bytes(std::span(numbers)));
}

std::string encode(const Listing& listing) {
  std::string text = fmt::format("{:x} {:x} {:x}\n", listing.block_bytes, listing.holdout_block,
                                 listing.holdout_record);
  const auto out = std::back_inserter(text);
  if (listing.digested_bytes != kQuicklyDigestedBytes) {
    fmt::format_to(out, "w{:x}\n", listing.digested_bytes);
  }
  if (listing.is_indexed) text += 'i';
  std::string_view before;
  for (const ListedFile& file : listing.files) {
    if (file.depth != 0) fmt::format_to(out, "u{:x} ", file.depth);
    if (file.partition_hash != 0) fmt::format_to(out, "p{:x} ", file.partition_hash);
    if (file.name_hash != 0) fmt::format_to(out, "n{:x} ", file.name_hash);
    for (const std::uint64_t count : file.records_before) fmt::format_to(out, "r{:x} ", count);
    const std::size_t shared = shared_length(before, file.path);
    fmt::format_to(out, "{:x} {:x} {:x} ", file.bytes, file.digest, shared);
    for (const char letter : std::string_view(file.path).substr(shared)) {
      const auto byte = static_cast<std::uint8_t>(letter);
      if (byte < ' ' || byte > '~' || byte == '%') {
        fmt::format_to(out, "%{:x};", byte);
      } else {
        text += letter;
      }
    }
    text += '\n';
    before = file.path;
  }
  return text;
}

Listing decode_listing(std::string_view text) {
  Listing listing{.block_bytes = take_number(text),
                  .holdout_block = take_number(text),
                  .holdout_record = take_number(text)};
  if (take_mark(text, 'w')) listing.digested_bytes = take_number(text);
  listing.is_indexed = take_mark(text, 'i');
  std::string path;
  while (!text.empty()) {
    ListedFile file;
    if (take_mark(text, 'u')) file.depth = take_number(text);
    if (take_mark(text, 'p')) file.partition_hash = take_number(text);
    if (take_mark(text, 'n')) file.name_hash = take_number(text);
    while (take_mark(text, 'r')) file.records_before.push_back(take_number(text));
    file.bytes = take_number(text);
    file.digest = take_number(text);
    path.resize(std::min(take_number(text), path.size()));
    while (true) {
      if (text.empty()) refuse_listing();
      const char letter = text.front();
      text.remove_prefix(1);
      if (letter == '\n') break;
      path += letter == '%' ? static_cast<char>(take_number(text)) : letter;
    }
    if (file.depth > path.size()) refuse_listing();
    file.path = path;
    listing.files.push_back(std::move(file));
  }
  if (listing.files.empty()) refuse_listing();
  return listing;
}

void digest_files(const Files& files, const std::string& key, Listing& listing) {
  const std::uint64_t count = std::min(listing.files.size(), kMostDigestedFiles);
  const auto digest_of = digester_of(listing);
  for_each_index(count, readers_for(listing.files.front().path), [&](std::size_t i) {
    ListedFile& listed = listing.files[i * listing.files.size() / count];
    listed.digest = digest_of(DataFile(files, key, listed.path));
  });
}

std::uint64_t digest_of_parts(const DataFile& file) { return digest_pieces(file, 64, 16 << 10); }

std::uint64_t digest_in_blocks(const DataFile& file, bool is_whole) {
  constexpr std::uint64_t kDigestedBlockBytes = 256 << 10;
  constexpr std::uint64_t kSampledBlocks = 64;
  const std::uint64_t blocks = (file.size() + kDigestedBlockBytes - 1) / kDigestedBlockBytes;
  std::vector<std::uint64_t> digests(is_whole ? blocks : kSampledBlocks);
  std::vector<std::byte> buffer(kDigestedBlockBytes);
  for (std::uint64_t i = 0; i < digests.size(); ++i) {
    const std::uint64_t offset =
        (is_whole ? i : i * (blocks - 1) / (kSampledBlocks - 1)) * kDigestedBlockBytes;
    const auto block = std::span(buffer).first(std::min(kDigestedBlockBytes, file.size() - offset));
    file.read(offset, block);
    digests[i] = hash_bytes(block);
  }
  return hash_bytes(std::as_bytes(std::span(digests)));
}

KnownContents known_contents(const Listing& listing) {
  const bool are_whole = listing.bytes() <= listing.digested_bytes;
  const auto digest_of = digester_of(listing);
  KnownContents contents;
  for (const ListedFile& file : listing.files) {
    if (file.digest == 0) continue;
    contents[file.path] = {
        .bytes = file.bytes, .digest = file.digest, .is_whole = are_whole, .digest_of = digest_of};
  }
  return contents;
}

std::string describe_changes(const Listing& before, const Listing& now) {
  // If the data has moved, names count from its folder.
  const std::string_view first = before.files.front().path;
  std::size_t old_root = root_length(before);
  std::size_t new_root = root_length(now);
  if (shared_length(first, now.files.front().path) >= std::min(old_root, new_root)) {
    old_root = new_root = 0;
  }
  std::map<std::string_view, const ListedFile*> known;
  for (const ListedFile& file : before.files) {
    known[std::string_view(file.path).substr(old_root)] = &file;
  }

  std::vector<std::string_view> resized;
  std::vector<std::string_view> altered;
  std::vector<std::string_view> added;
  for (const ListedFile& file : now.files) {
    const auto old = known.extract(std::string_view(file.path).substr(new_root));
    if (!old) {
      added.push_back(file.path);
    } else if (old.mapped()->bytes != file.bytes ||
               old.mapped()->partition_hash != file.partition_hash) {
      resized.push_back(file.path);
    } else if (old.mapped()->digest != file.digest) {
      altered.push_back(file.path);
    }
  }
  std::vector<std::string_view> removed;
  removed.reserve(known.size());
  for (const auto& [name, file] : known) removed.push_back(file->path);

  // What is digested depends on all the files, so digests compare only if nothing else differs.
  const auto& changed = resized.empty() && added.empty() && removed.empty() ? altered : resized;
  std::vector<std::string> parts;
  if (!changed.empty()) parts.push_back(some_of(changed, "has changed", "have changed"));
  if (!added.empty()) parts.push_back(some_of(added, "is new", "are new"));
  if (!removed.empty()) parts.push_back(some_of(removed, "is gone", "are gone"));
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace holdfast
