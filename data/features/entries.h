#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "data/batch.h"
#include "data/features/image.h"
#include "data/features/packer.h"
#include "data/formats/format.h"

// An entry is what a record has become in memory: a word for its EntryKind, and then its packed
// features or what is wrong with it. Images stay encoded until a slice needs them, and come first.

namespace holdfast {

enum class EntryKind : std::uint8_t { example, missing, damaged };

/// An entry that is called an example here has images that may yet prove to be damaged.
inline EntryKind kind_of_entry(const float* entry) {
  return static_cast<EntryKind>(take_number(entry));
}

/// Whether the flaw is a missing value for which the feature's `on_missing` skips the example.
bool skips(const Flaw& flaw, const FeatureSpec& feature);
/// What is wrong, beginning with the key's name. `keys` are the feature's.
std::string explain(const Flaw& flaw, const FeatureSpec& feature, std::span<const Key> keys);

/// Makes entries. Any thread may use it. `job` must outlive it.
class EntryWriter {
 public:
  explicit EntryWriter(const Job& job);

  /// Appends the entry for what `reader` has just found, which is not its end.
  void write(RecordReader::Found found, const Record& record, const RecordReader& reader,
             Words& words) const;

 private:
  struct Part {
    const FeatureSpec* feature;
    std::unique_ptr<Packer> packer;
    std::size_t first_key;
    std::vector<Key> keys;
  };

  /// Places in `parts_` of two sequences that `layer` needs to be equally long.
  struct Join {
    std::string layer;
    std::size_t first;
    std::size_t second;
  };

  /// Empty if all joined sequences are equally long. `starts` says where in `words` each part
  /// begins.
  std::string complaint_of_lengths(const Words& words, std::span<const std::size_t> starts) const;

  std::vector<Part> parts_;
  std::vector<Join> joins_;
  bool has_images_ = false;
};

/// Turns entries into the rows of a batch. One thread at a time may use it. `job` must outlive it.
class EntryReader {
 public:
  /// If it `defers`, a batch lacks its wide numbers until `complete`, and their entries must last
  /// until then.
  explicit EntryReader(const Job& job, bool defers = false);

  /// Empties `batch`, and keeps its memory.
  void clear(Batch& batch);
  /// Makes room in a batch that has been cleared for the numbers of so many examples.
  void reserve(Batch& batch, std::size_t examples) const;

  /// Finds out what an entry is. That decodes its images, which are kept for the next time if the
  /// entry `will_last` at its address for as long as this object, and there is room.
  EntryKind open(const float* entry, bool will_last);
  /// What is wrong with the entry that was last opened, if it is damaged.
  const std::string& damage() const { return damage_; }
  /// Adds the entry that was last opened, if it is an example.
  void append(Batch& batch);
  /// Copies what was deferred, on several threads if it is much: one cannot keep up with a GPU.
  void complete(Batch& batch);

 private:
  struct Part {
    const FeatureSpec* feature;
    std::size_t column;
    /// The floats of a number, of a sequence's step or of an image; the fields of ids.
    std::size_t width;
    /// Of boxes: the place in `images_` of the image that they mark.
    std::size_t image = 0;
    bool is_deferred = false;
    /// Where the deferred numbers of the batch's last rows are.
    std::vector<const float*> uncopied;
  };

  /// One example's images.
  struct DecodedImages {
    /// The pixels of one image after another.
    std::vector<float> pixels;
    std::vector<ImagePlacement> placements;
  };

  bool decode_images(const float* entry, bool will_last);
  void append_images(Batch& batch) const;
  void append_boxes(const float*& at, const Part& part, Batch& batch) const;

  std::vector<Part> images_;
  std::vector<Part> others_;
  /// The floats in one example's images.
  std::size_t pixel_count_ = 0;
  DecodedImages scratch_;
  std::unordered_map<const float*, DecodedImages> decoded_;

  // The entry that was last opened.
  const DecodedImages* opened_images_ = nullptr;
  const float* files_ = nullptr;
  const float* rest_ = nullptr;
  std::string damage_;
};

}  // namespace holdfast
