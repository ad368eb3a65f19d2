// `holdfast.hash_ids`, by the code that reads an id feature.

#include "data/features/id_maker.h"
#include "data/formats/numbers.h"
#include "python/native/c_call.h"

namespace holdfast {
namespace {

/// Puts value number `index` of the arguments in a field, as a file's reader would.
using FillField = std::function<void(std::size_t index, Field& field)>;

template <class Number>
FillField fill_numbers(const Json& address, Field::Type type, std::vector<Number> Field::* member) {
  return [=, values = pointer_in<const Number>(address)](std::size_t index, Field& field) {
    field.type = type;
    (field.*member).push_back(values[index]);
  };
}

FillField fill_for(const Json& arguments) {
  const Json& kind = arguments.at("kind");
  const Json& values = arguments.at("values");
  if (kind == "int64") return fill_numbers(values, Field::Type::integers, &Field::integers);
  if (kind == "float32") return fill_numbers(values, Field::Type::floats, &Field::floats);
  if (kind == "float64") return fill_numbers(values, Field::Type::doubles, &Field::doubles);
  const char* bytes = pointer_in<const char>(values);
  const auto* edges = pointer_in<const std::int64_t>(arguments.at("edges"));
  return [=](std::size_t index, Field& field) {
    field.type = Field::Type::texts;
    field.texts.emplace_back(bytes + edges[index], bytes + edges[index + 1]);
  };
}

}  // namespace

/// Writes the ids of `count` values, with 0 for a missing one. `kind` is a NumPy dtype, or "texts"
/// for bytes end to end, which are cut at `edges`.
extern "C" char* holdfast_hash_ids(const char* text) {
  return answer(text, [](const Json& arguments) {
    const std::string space = arguments.at("space");
    const IdMaker maker(
        {.space = space},
        {.name = space, .kind = IdFeature{.exact_spelling = arguments.at("exact_spelling")}});
    const FillField fill = fill_for(arguments);
    const std::span ids(pointer_in<RowId>(arguments.at("ids")),
                        arguments.at("count").get<std::size_t>());
    Field field;
    std::vector<IdValue> made;
    for (std::size_t index = 0; index < ids.size(); ++index) {
      field.clear();
      made.clear();
      fill(index, field);
      Complaint complaint = maker.make(field, made);
      std::erase_if(made, [](const IdValue& value) { return value.is_absent; });
      if (made.size() > 1) {
        complaint = fmt::format("holds {}, which is a list; give its items as values",
                                quoted_excerpt(field.texts.front()));
      }
      if (complaint) throw InputError("holdfast.hash_ids: a value " + *complaint);
      ids[index] = made.empty() ? 0 : made.front().id;
    }
    return Json();
  });
}

}  // namespace holdfast
