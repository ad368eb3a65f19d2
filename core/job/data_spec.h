#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/shape.h"

// A job's `[data]` and `[features]`, as plain values.

namespace holdfast {

/// Where a split's records are, by absolute paths or URLs. Either `patterns` or `by_feature` is
/// empty.
struct Source {
  /// Files, folders, globs and `name@N`, whose records hold every feature.
  std::vector<std::string> patterns;
  /// A file for each feature, by the feature's name.
  std::map<std::string, std::string> by_feature;
  /// The files that the survey found, encoded as data/listing.h says; null until then. It is no key
  /// of the job file, and travels in a Recipe.
  std::shared_ptr<const std::string> listing;
  /// The listing of the model directory's last run, until the survey has made this run's.
  std::shared_ptr<const std::string> last_listing;

  bool empty() const { return patterns.empty() && by_feature.empty(); }
  bool operator==(const Source& other) const {
    return patterns == other.patterns && by_feature == other.by_feature;
  }
};

/// A part of the training data that is set aside for evaluation.
struct Holdout {
  enum class By : std::uint8_t { place, hash, last };

  double fraction = 0;
  By by = By::place;
  /// The keys whose values are hashed. None means all that the features read.
  std::vector<std::string> keys;
};

/// How to read CSV and TSV files. What is not set is found out from each file.
struct TableSpec {
  /// The names of the columns, with ranges such as "I{1..13}" spelt out.
  std::vector<std::string> columns;
  /// Lines that begin with this are passed over, unless it is empty.
  std::string comment;
  /// Cells that stand for no value, besides empty ones.
  std::vector<std::string> missing;
  std::optional<char> delimiter;
  /// '.' or ','.
  std::optional<char> decimal;
  std::optional<bool> header;
  /// A name that iconv knows. If it is empty, text without a byte order mark is UTF-8.
  std::string encoding;
  /// If false, a quote is an ordinary character.
  bool quotes = true;
  /// What stands before a quote within quotes: '"' or '\\'.
  std::optional<char> escape;
  /// Whether each file's last row holds totals, and is no example.
  std::optional<bool> totals;
  /// Cells are read as in format 1: numbers are bare and have one decimal mark in a file, `missing`
  /// is compared letter by letter, and fewer layouts are known.
  bool literal = false;
  /// The decimal marks that the survey found in the training data: ".", "," or both. Empty if it
  /// wrote plain numbers. They settle "12.000" where a file has too few rows to tell.
  std::string learnt_decimals;
  /// Whether an empty row and a row of totals are records too. It is no key of the job file:
  /// prediction sets it, so that its answers line up with the rows.
  bool reads_every_row = false;
};

/// What comes first in a date such as 01/02/03.
enum class DateOrder : std::uint8_t { day_first, month_first, year_first };

enum class Weekday : std::uint8_t {
  monday,
  tuesday,
  wednesday,
  thursday,
  friday,
  saturday,
  sunday
};

/// The time from one row of a series to the next.
struct TimeStep {
  /// With `none` no row is ever missing. A `number` is for times that are not dates.
  enum class Unit : std::uint8_t { none, number, seconds, months };

  Unit unit = Unit::none;
  double size = 0;
  /// The days that have no rows, and on which no time passes. Only with `seconds`.
  std::vector<Weekday> days_off;

  bool operator==(const TimeStep&) const = default;
};

/// What the survey has found out about the times in the training data.
struct LearntTimes {
  TimeStep step;
  /// How the dates are written, in the words of data/features/dates.h.
  std::vector<std::string> dates;
};

/// Cuts the rows of a table into examples: `length` rows of the past, and the `horizon` after them.
struct WindowSpec {
  std::uint32_t length = 0;
  std::uint32_t horizon = 1;
  /// Rows from the start of one window to the start of the next.
  std::uint32_t stride = 1;
  /// Columns of numbers or dates, or of a time's parts from the largest down. None means the order
  /// of the files.
  std::vector<std::string> order_by;
  /// The columns that tell one series from another.
  std::vector<std::string> group_by;
  /// If it is not set, the training data decides.
  std::optional<TimeStep> step;
  std::optional<LearntTimes> learnt;
};

/// The rows of a window that a feature reads: its past, the last of those, or its horizon.
enum class WindowRows : std::uint8_t { past, last, future };

/// The order of the names in a folder: with day_2 before day_10, or byte by byte.
enum class FileOrder : std::uint8_t { natural, bytes };

/// The folder that names an image's class: the first under the source's root, or the image's own.
enum class ClassFolder : std::uint8_t { first, last };

/// Which files of a folder are read, and what its subfolders' names mean.
struct FolderSpec {
  /// Whether a folder such as day=3 gives its files a column.
  bool partitions = true;
  /// Whether names that begin with "_" are data like any other.
  bool read_underscored = false;
  /// Whether a folder of images is read for its .jpg, .jpeg and .png files alone.
  bool skip_other_images = false;
  ClassFolder class_folder = ClassFolder::first;
};

/// `quick` never reads more to make a sample or a shuffle fair, and so takes the rows to be in no
/// order.
enum class Sampling : std::uint8_t { fair, quick };

struct DataSpec {
  Source train;
  Source eval;
  /// Counts only if `eval` is empty.
  std::optional<Holdout> holdout;
  /// Whether `train` is watched, and each segment that arrives there is trained on once.
  bool follow = false;
  /// How long a segment must stay as it is before it is taken.
  double settle_seconds = 1;
  bool shuffle = true;
  /// Whether lanes may begin to read in the middle of a file.
  bool split_files = true;
  FileOrder file_order = FileOrder::natural;
  FolderSpec folders;
  /// Whether a column may be absent from some of the files, whose rows then have no value in it.
  bool allow_absent_columns = false;
  Sampling sampling = Sampling::fair;
  /// Whether the model may read its target, and be evaluated on files that it trains on.
  bool allow_leaks = false;
  /// Whether a holdout by hash and `window.group_by` tell "7.0" from "7".
  bool exact_spelling = false;
  /// The most damaged records that one epoch may skip.
  std::uint64_t max_bad_records = 0;
  /// If it is not set, each column of dates must settle its own.
  std::optional<DateOrder> date_order;
  TableSpec table;
  std::optional<WindowSpec> window;

  bool has_eval() const { return !eval.empty() || holdout; }
};

enum class Transform : std::uint8_t { none, log1p, signed_log1p };
enum class Normalize : std::uint8_t { none, standard, min_max };

/// The first extent of a sequence's shape.
inline constexpr std::int64_t kAnyLength = -1;

inline bool is_sequence(const Shape& shape) {
  return !shape.empty() && shape.front() == kAnyLength;
}

enum class CalendarPart : std::uint8_t { hour, weekday, day, month, day_of_year, decade, century };

/// The cycles of `decade` and `century` begin in 1970.
inline constexpr int kDaysInDecade = 3652;
inline constexpr int kDaysInCentury = 36'524;

struct NumberFeature {
  Shape shape;
  /// If there are any, the value is a date, and each of these gives a sine and a cosine.
  std::vector<CalendarPart> calendar;
  // Applied in this order.
  double divide_by = 1;
  Transform transform = Transform::none;
  Normalize normalize = Normalize::none;
  /// Reading the job copies `data.date_order` here, so that a calendar needs only its feature.
  std::optional<DateOrder> date_order;

  bool is_sequence() const { return holdfast::is_sequence(shape); }
};

struct ClassFeature {
  /// 0 if it is left to the data.
  std::uint32_t count = 0;
  /// What the data calls each class, in order. At most one of `names` and `values` is given.
  std::vector<std::string> names;
  std::map<std::string, std::uint32_t> values;
  /// Whether "7.0" and "7" may be two classes.
  bool exact_spelling = false;
};

/// What becomes of an image of another size: it is refused, stretched, scaled to cover the size and
/// cropped about its centre, or scaled to fit within it and padded with black.
enum class Resize : std::uint8_t { none, stretch, crop, pad };

/// What shows through a transparent image. `automatic` is white, or black behind an image that is
/// light all over. `none` drops the alpha channel.
enum class ImageBackground : std::uint8_t { automatic, white, black, none };

/// Its shape is [height, width, channels].
struct ImageFeature {
  std::uint32_t height = 0;
  std::uint32_t width = 0;
  /// 1 or 3.
  std::uint32_t channels = 3;
  Resize resize = Resize::none;
  double divide_by = 1;
  ImageBackground background = ImageBackground::automatic;
  /// Whether an image is turned upright as its EXIF data says, and its boxes with it.
  bool exif_orientation = true;
  /// Whether a batch also gets the files. It is no key of the job file: drawing sets it.
  bool keep_files = false;
};

inline constexpr std::uint32_t kMaxBoxClasses = 2000;

/// The objects in an image, under the keys of TensorFlow's Object Detection API.
struct BoxesFeature {
  /// The number of classes, without the background.
  std::uint32_t count = 0;
  /// At most one of `label_map`, an absolute path or a URL, and `names` is given.
  std::string label_map;
  std::vector<std::string> names;
};

/// How the values of one key become ids: a field of an IdFeature, or a part of a cross.
struct IdSource {
  std::string key;
  std::vector<double> boundaries;
  std::string separator;
  /// A key, or empty.
  std::string weights;
  std::string space;
};

/// Any number of ids in each of its fields. There is a field for each key that it is read from, or
/// one in all if it is a cross.
struct IdFeature {
  /// Keys, or other id features of one field. Each combination of their values is an id.
  std::vector<std::string> cross;
  /// In rising order. They turn a number into the id of its interval.
  std::vector<double> boundaries;
  /// Cuts a text into several values, unless it is empty.
  std::string separator;
  /// For each field, the key with a weight for each of its values. None means that all weigh 1.
  std::vector<std::string> weights;
  /// Equal values in one space are one id. If it is empty, a field's space is its key's name, and
  /// a cross's is the feature's.
  std::string space;
  /// Whether "7.0" is another id than "7".
  bool exact_spelling = false;
  /// What `cross` names. Reading the job looks them up, so that a cross needs no other feature.
  std::vector<IdSource> parts;
  /// Whether a batch's `cells` also get the value of each id as text, or for a cross that of each
  /// part in turn. It is no key of the job file: `holdfast vectors` sets it.
  bool keep_values = false;
};

/// Copied from a record to its prediction, and never seen by the model.
struct PassthroughFeature {};

struct OnMissing {
  enum class Action : std::uint8_t { error, skip, mean, median, fill };

  Action action = Action::error;
  double value = 0;

  /// Whether the training data decides what fills a gap.
  bool is_learnt() const { return action == Action::mean || action == Action::median; }
  bool fills() const { return action == Action::fill || is_learnt(); }
  bool operator==(const OnMissing&) const = default;
};

/// What the survey has found out from the training data.
struct Learnt {
  /// The names of the classes.
  std::vector<std::string> names;
  /// The number that a label map gives each of `names`.
  std::vector<std::int64_t> ids;
  /// Normalising gives (x - offset) / scale, with one of each for each place on the last axis.
  std::vector<double> offsets;
  std::vector<double> scales;
  /// The mean or median of each position on the last axis, in the data's own units. A number with
  /// fills also has offsets and scales, which are 0 and 1 unless it is normalised.
  std::vector<double> fills;
  /// Whether the number is read and normalised in doubles, since floats would lose its differences.
  bool in_doubles = false;
};

struct FeatureSpec {
  std::string name;
  std::variant<NumberFeature, ClassFeature, ImageFeature, PassthroughFeature, IdFeature,
               BoxesFeature>
      kind;
  /// The keys or columns that it is read from. None means the one of its own name.
  std::vector<std::string> from;
  /// Only with `data.window`.
  std::optional<WindowRows> rows;
  OnMissing on_missing;
  std::optional<Learnt> learnt;
};

}  // namespace holdfast
