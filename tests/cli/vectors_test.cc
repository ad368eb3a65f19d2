// `holdfast vectors`, and the prediction of chosen layers.

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <sstream>

#include "checkpoint/safetensors.h"
#include "data/features/id_maker.h"
#include "model/predict/trained_model.h"
#include "tests/support/job_test.h"
#include "tests/support/text_as_file.h"

namespace holdfast::vectors_test {
namespace {

using Json = nlohmann::json;
using Lines = std::vector<Json>;

const std::string kTowers = R"(
data = { train = "ratings.csv" }
optimizer = { type = "sgd", learning_rate = 0.1 }
train = { batch_size = 8, max_steps = 6 }
[features]
user = { type = "id", from = ["userId", "city"] }
movieId = { type = "id" }
history = { type = "id", separator = " ", weights = "stars", space = "movieId" }
genres = { type = "id", separator = "|" }
era = { type = "id", from = "time", boundaries = [1e9] }
taste = { type = "id", cross = ["genres", "era", "city"] }
year = { type = "number", normalize = "standard" }
request = { type = "passthrough" }
rating = { type = "number", normalize = "standard" }
[model]
layers = [
  { type = "embedding", name = "users", input = ["user", "era"], dim = 3 },
  { type = "embedding", name = "films", input = ["movieId", "genres"], dim = 3, min_count = 2 },
  { type = "embedding", name = "seen", input = "history", table = "films" },
  { type = "linear", name = "wide", input = "taste" },
  { type = "flatten", name = "who", input = "users" },
  { type = "flatten", name = "past", input = "seen" },
  { type = "concat", input = ["who", "past"] },
  { type = "tower", name = "user_tower" },
  { type = "flatten", name = "what", input = "films" },
  { type = "concat", input = ["what", "year"] },
  { type = "tower", name = "film_tower" },
  { type = "dot_interaction", name = "match", input = ["user_tower", "film_tower"] },
  { type = "add", name = "score", input = ["match", "wide"] },
  { type = "dense", name = "aside", input = "score", units = 2, frozen = true },
]
loss = { type = "mean_squared_error", input = "score", target = "rating" }
outputs = ["aside", "user_tower", "film_tower"]
[model.blocks.tower]
layers = [
  { type = "dense", units = 5 },
  { type = "dense", name = "top", units = 4, activation = "relu" },
])";

class Towers : public JobTest {
 protected:
  void train(const std::string& settings = "") {
    std::string rows = "request,userId,city,movieId,history,stars,genres,time,year,rating\n";
    for (int row = 0; row < 48; ++row) {
      // Film 99 is seen once, which is too seldom for a row.
      rows += fmt::format("r{},{},{},{},1 8,2 5,{},{},{},{}\n", row, row % 3,
                          row % 2 == 0 ? "Oslo" : "Bern",
                          row == 0 ? "99" : std::array{"1", "7", "007"}.at(row % 3),
                          row % 5 == 0 ? "Drama" : "Drama|Noir",
                          row % 7 < 3 ? 964'982'703 : 1'445'714'835, 1990 + row, row % 5);
    }
    write_file(path("ratings.csv"), rows);
    write_file(path("towers.toml"), kTowers);
    run("holdfast train towers.toml --model-dir out --workers 1 " + settings);
  }

  Lines lines_of(const std::string& command) {
    Lines lines;
    std::istringstream text(run(command).output());
    for (std::string line; std::getline(text, line);) lines.push_back(Json::parse(line));
    return lines;
  }

  Lines vectors_of(const std::string& file, const std::string& flags) {
    write_file(path("values"), file);
    return lines_of("holdfast vectors out --data values " + flags);
  }

  StoredTensor stored(const std::string& bytes, const std::string& name) const {
    const std::vector<StoredTensor> tensors = list_safetensors(TextAsFile(bytes), "the export");
    return *std::ranges::find(tensors, name, &StoredTensor::name);
  }

  /// The export's row, as a line has it. Throws if there is none.
  Json row_of(const std::string& table, RowId id, const std::string& folder = "export") const {
    const std::string bytes = read_file(path("out/" + folder + "/model.safetensors"));
    const StoredTensor rows = stored(bytes, table + ".rows");
    std::vector<RowId> ids(rows.shape[0]);
    std::memcpy(ids.data(), &bytes[stored(bytes, table + ".ids").offset], 8 * ids.size());
    const auto place = std::ranges::find(ids, id);
    if (place == ids.end()) throw Error("the export has no such row");
    std::vector<float> row(rows.shape[1]);
    std::memcpy(row.data(), &bytes[rows.offset + (4 * row.size() * (place - ids.begin()))],
                4 * row.size());
    const Json list = Json::parse(fmt::format("[{}]", fmt::join(row, ",")));
    return row.size() == 1 ? list[0] : list;
  }

  Json film(std::string_view value) const {
    return row_of("films", IdSpace("movieId").of_text(value));
  }

  /// Makes a table unreadable, by putting its ids out of order.
  void damage(const std::string& table) const {
    std::string bytes = read_file(path("out/export/model.safetensors"));
    bytes.replace(stored(bytes, table + ".ids").offset, 8, 8, '\xff');
    write_file(path("out/export/model.safetensors"), bytes);
  }
};

Json line(const std::string& column, const Json& value, const Json& vector) {
  return {{column, value}, {"vector", vector}};
}

TEST_F(Towers, EachValueStandsBesideItsRow) {
  train("--set eval.every_steps=3 --set data.eval=ratings.csv");
  const std::string films = "title,movieId\nA,1\nB,7.0\nC,007\nD,5\nE,\nF,99\nG,8\n";
  const Lines wanted{line("movieId", "1", film("1")),     line("movieId", "7.0", film("7")),
                     line("movieId", "007", film("007")), line("movieId", "5", nullptr),
                     line("movieId", nullptr, nullptr),   line("movieId", "99", nullptr),
                     line("movieId", "8", film("8"))};
  ASSERT_NE(film("7"), film("007"));
  EXPECT_EQ(vectors_of(films, "--feature movieId"), wanted);
  EXPECT_EQ(vectors_of(films, "--feature movieId --weights step-6"), wanted);
  EXPECT_EQ(lines_of("holdfast vectors out/export --data values --feature movieId"), wanted);
  EXPECT_EQ(vectors_of(films, "--feature movieId --weights best").front()["vector"],
            row_of("films", IdSpace("movieId").of_text("1"), "best"));

  const Process& csv =
      run("holdfast vectors out --data values --feature movieId --keep title --format csv");
  EXPECT_THAT(csv.output(),
              AllOf(StartsWith(R"("movieId","title","vector_0","vector_1","vector_2")"),
                    HasSubstr("\n\"5\",\"D\",,,\n,\"E\",,,\n")));
  EXPECT_THAT(csv.errors(), HasSubstr("unknown ids: movieId 2 of 6"));
}

TEST_F(Towers, AFieldKeepsItsSpaceUnderAnyColumn) {
  train();
  const Json oslo = row_of("users", IdSpace("city").of_text("Oslo"));
  for (const std::string name : {"user.city", "city"}) {
    EXPECT_THAT(vectors_of(R"({"city": "Oslo"})", "--feature " + name),
                ElementsAre(line("city", "Oslo", oslo)));
  }
  EXPECT_THAT(vectors_of(R"({"town": "Oslo"})", "--feature city --column town"),
              ElementsAre(line("town", "Oslo", oslo)));
  EXPECT_THAT(vectors_of(R"({"vector": 7})", "--feature movieId --column vector"),
              ElementsAre(Json{{"vector", "7"}, {"vector_", film("7")}}));
}

TEST_F(Towers, EachValueOfAListGetsALineWithoutItsWeight) {
  train();
  const Lines wanted{line("history", "8", film("8")), line("history", "5", nullptr),
                     line("history", "7", film("7"))};
  EXPECT_EQ(vectors_of("n,history\n1,8 5\n2,7\n", "--layer seen"), wanted);
  EXPECT_EQ(vectors_of(R"({"history": [8, null, 5, 7]})", "--layer seen"), wanted);
  EXPECT_EQ(vectors_of(R"({"history": {"8": 0.5, "5": 1, "7": 2}})", "--layer seen"), wanted);
}

TEST_F(Towers, NumbersFindTheirIntervalsAndCrossesTheirCombinations) {
  train();
  const RowId early = IdSpace("time").of_interval(-INFINITY, 1e9F);
  for (const std::string file : {"n,time\n1,964982703\n", R"({"time": 964982703})"}) {
    EXPECT_THAT(vectors_of(file, "--feature era"),
                ElementsAre(line("time", "964982703", row_of("users", early))));
  }
  const auto crossed = [&](const char* genre, const char* city, bool is_known) {
    const RowId id = IdSpace("taste").of_combination(
        std::array{IdSpace("genres").of_text(genre), early, IdSpace("city").of_text(city)});
    return Json{{"genres", genre},
                {"time", "5"},
                {"city", city},
                {"vector", is_known ? row_of("wide", id) : Json()}};
  };
  EXPECT_THAT(vectors_of(R"({"genres": "Noir|Drama", "time": 5, "city": ["Bern", "Rome"]})",
                         "--layer wide"),
              ElementsAre(crossed("Noir", "Bern", true), crossed("Noir", "Rome", false),
                          crossed("Drama", "Bern", true), crossed("Drama", "Rome", false)));
}

TEST_F(Towers, ASkippedRecordKeepsItsPlace) {
  train();
  EXPECT_THAT(vectors_of("n,history\n1,8 7\n2,7,extra\n3,1\n4,1,extra\n",
                         "--layer seen --set data.max_bad_records=2"),
              ElementsAre(line("history", "8", film("8")), line("history", "7", film("7")),
                          line("history", nullptr, nullptr), line("history", "1", film("1")),
                          line("history", nullptr, nullptr)));
}

TEST_F(Towers, MistakesAreNamed) {
  train();
  write_file(path("films.csv"), "id,title\n1,A\n");
  const std::string vectors = "holdfast vectors out --data films.csv ";
  const std::string predict = "holdfast predict out --data films.csv ";
  for (const auto& [command, words] : std::map<std::string, std::string>{
           {vectors, "--layer users --feature user.city, --layer users --feature era"},
           {vectors + "--feature user",
            "give one of: --layer users --feature user.userId, --layer users --feature user.city"},
           {vectors + "--feature year", "no layer with a table reads \"year\""},
           {vectors + "--layer seen --feature era",
            R"(layer "seen" does not read "era"; give --layer seen --feature history)"},
           {vectors + "--layer flims", R"(no layer "flims"; the nearest is "films")"},
           {vectors + "--layer film_tower", "`holdfast predict --layer film_tower` gives"},
           {vectors + "--feature movieId", "--column says where the values of features.movieId"},
           {vectors + "--layer seen --column id --keep titel", "the nearest is \"title\". --keep"},
           {vectors + "--layer wide --column id", "is made of 3 columns (genres, time, city)"},
           {predict + "--layer year", "the model has no layer \"year\""},
           {predict + "--layer films", "has no key or column \"movieId\""},
           {predict + "--layer films --keep titel", "the nearest is \"title\". --keep"},
           {"holdfast export out --layer films", "--layer requires --output"}}) {
    EXPECT_THAT(refusal_of(command), HasSubstr(words));
  }
}

TEST_F(Towers, ALayerNeedsOnlyItsOwnColumnsAndTables) {
  train();
  const Lines whole = lines_of("holdfast predict out --data ratings.csv");
  std::string films = "movieId,genres,year\n";
  Lines wanted;
  for (int row = 0; row < 48; ++row) {
    const std::string id = row == 0 ? "99" : std::array{"1", "7", "007"}.at(row % 3);
    films += fmt::format("{},{},{}\n", id, row % 5 == 0 ? "Drama" : "Drama|Noir", 1990 + row);
    wanted.push_back({{"movieId", id}, {"film_tower.top", whole.at(row).at("film_tower.top")}});
  }
  ASSERT_NE(wanted[1].at("film_tower.top"), wanted[46].at("film_tower.top"));
  write_file(path("films.csv"), films);
  damage("users");
  damage("wide");
  EXPECT_THAT(refusal_of("holdfast predict out --data ratings.csv"), HasSubstr("is not sorted"));

  const std::string tower = "holdfast predict out --data films.csv --layer film_tower ";
  EXPECT_EQ(lines_of(tower + "--keep movieId"), wanted);
  EXPECT_EQ(lines_of(tower + "--keep movieId --weights step-6"), wanted);
  EXPECT_THAT(run(tower).errors(), Not(HasSubstr("warning")));
  EXPECT_EQ(vectors_of(films, "--feature movieId").at(1)["vector"], film("7"));
  EXPECT_THAT(run("holdfast export out --layer film_tower --output films.onnx").output(),
              AllOf(HasSubstr("  year: "), HasSubstr("  film_tower.top: "), Not(HasSubstr("user")),
                    Not(HasSubstr("history"))));
}

TEST_F(Towers, AnyLayersMayBeChosenTogether) {
  train();
  const Lines whole = lines_of("holdfast predict out --data ratings.csv --keep year");
  const Lines chosen = lines_of(
      "holdfast predict out --data ratings.csv --layer user_tower --layer seen --layer aside");
  ASSERT_EQ(whole.size(), 48);
  ASSERT_EQ(chosen.size(), 48);
  EXPECT_EQ(whole[3].at("request"), "r3");
  EXPECT_EQ(whole[3].at("year"), "1993");
  for (std::size_t row = 0; row < whole.size(); ++row) {
    EXPECT_EQ(chosen[row].size(), 3);
    for (const char* name : {"user_tower.top", "aside"}) {
      EXPECT_EQ(chosen[row].at(name), whole[row].at(name));
    }
  }
  // It shares its table with a layer that is not computed.
  write_file(path("history.csv"), "history,stars\n1 8,1 3\n");
  const Json mean = lines_of("holdfast predict out --data history.csv --layer seen").at(0)["seen"];
  for (std::size_t i = 0; i < 3; ++i) {
    EXPECT_NEAR(mean.at(i).get<double>(),
                (film("1")[i].get<double>() + (3 * film("8")[i].get<double>())) / 4, 1e-7);
  }
}

TEST_F(Towers, ATableThatStaysInItsFileKnowsWhichIdsItLacks) {
  train();
  std::vector<RowId> ids;
  for (const char* value : {"1", "5", "7", "99"}) ids.push_back(IdSpace("movieId").of_text(value));
  std::vector<RowId> sorted = ids;
  std::ranges::sort(sorted);
  const auto directory = open_model_directory(path("out").string());
  for (const char* weights : {"final", "step-6"}) {
    const TrainedModel model = open_model(*directory, weights, [](std::string_view) {});
    std::vector<std::vector<Lookup>> found(2, std::vector<Lookup>(3));
    for (const std::size_t held : {0, 1}) {
      found[held][1].gradient.ids = sorted;
      found[held][1].rows.resize(3 * ids.size());
      load_weights(model, held << 20U).look_up(std::span(found).subspan(held, 1));
      for (std::size_t i = 0; i < ids.size(); ++i) {
        const auto place = std::ranges::find(sorted, ids[i]) - sorted.begin();
        EXPECT_EQ(found[held][1].is_unknown.at(place), i % 2 == 1) << weights << held << i;
      }
    }
    EXPECT_EQ(found[0][1].rows, found[1][1].rows);
  }
}

TEST_F(Towers, ASequenceIsNoAnswerAndAModelWithoutTablesHasNoVectors) {
  write_file(path("steps.jsonl"), "{\"x\": [[1], [2]], \"y\": 1}\n{\"x\": [[3]], \"y\": 0}\n");
  write_file(path("steps.toml"), R"(
data = { train = "steps.jsonl" }
features = { x = { type = "number", shape = [-1, 1] }, y = { type = "number" } }
[model]
layers = [{ type = "dense", name = "each", input = "x", units = 2 }, { type = "gru", units = 1 }]
loss = { type = "mean_squared_error", target = "y" })");
  run("holdfast train steps.toml --model-dir out --workers 1");
  EXPECT_THAT(refusal_of("holdfast predict out --data steps.jsonl --layer each"),
              HasSubstr("layer \"each\" is a sequence of any length"));
  EXPECT_THAT(refusal_of("holdfast vectors out --data steps.jsonl"),
              HasSubstr("the model has no embedding or linear layer"));
}

TEST_F(Towers, GiveTheFilmsOfMovieLens) {
  if (shared_folder().empty()) GTEST_SKIP() << "HOLDFAST_SHARED is not set";
  const std::string data = (shared_folder() / "data/movielens").string();
  const std::string page = read_file(HOLDFAST_DOCS "/tables.md");
  const std::size_t start = page.find("```toml\n") + 8;
  write_file(path("towers.toml"), page.substr(start, page.find("```", start) - start));
  run(fmt::format("holdfast train towers.toml --model-dir out --set data.train={}/ratings.csv",
                  data));
  const std::string movies = fmt::format(" out --data {}/movies.csv --keep title ", data);
  const Lines films = lines_of("holdfast vectors" + movies + "--layer films");
  ASSERT_EQ(films.size(), 9742);
  EXPECT_EQ(films[0],
            (Json{{"movieId", "1"}, {"title", "Toy Story (1995)"}, {"vector", film("1")}}));
  // So many films have no rating.
  EXPECT_EQ(std::ranges::count_if(films, [](const Json& one) { return one["vector"].is_null(); }),
            18);
  EXPECT_EQ(lines_of("holdfast predict" + movies + "--layer film_tower").size(), 9742);
}

}  // namespace
}  // namespace holdfast::vectors_test
