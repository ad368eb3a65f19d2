// What no ordinary client can show: slow and broken requests, and limits that are short here.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <poll.h>

#include <array>
#include <condition_variable>
#include <future>
#include <map>

#include "core/net/endpoint.h"
#include "serve/http_server.h"
#include "serve/media_type.h"
#include "serve/site.h"

namespace holdfast::server_test {
namespace {

using std::chrono::milliseconds;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr int kPatienceMilliseconds = 30'000;
constexpr std::string_view kGet = "GET /echo HTTP/1.1\r\n\r\n";
constexpr std::string_view kChunked = "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
constexpr std::string_view kAwaiting =
    "POST /echo HTTP/1.1\r\nContent-Length: 4\r\nExpect: 100-continue\r\n\r\n";

class Client {
 public:
  explicit Client(const Address& address) : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
    const Endpoint server = Endpoint::numeric(address.host, address.port).value();
    is_connected = ::connect(socket_.get(), server.data(), server.size()) == 0;
  }

  Client& send(std::string_view text) {
    ::send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL);
    return *this;
  }

  bool has_news(int patience_milliseconds) const {
    pollfd waiting{.fd = socket_.get(), .events = POLLIN};
    return ::poll(&waiting, 1, patience_milliseconds) > 0;
  }

  /// Until it has seen `mark`, or without one until the server closes.
  std::string read(std::string_view mark = {}) {
    std::string text;
    std::array<char, 4096> bytes{};
    while (mark.empty() || text.find(mark) == std::string::npos) {
      if (!has_news(kPatienceMilliseconds)) return text + "(and it stays open)";
      const ssize_t count = ::recv(socket_.get(), bytes.data(), bytes.size(), 0);
      if (count <= 0) break;
      text.append(bytes.data(), static_cast<std::size_t>(count));
    }
    return text;
  }

  bool is_connected = false;

 private:
  FileDescriptor socket_;
};

class HttpServerTest : public testing::Test {
 protected:
  void TearDown() override { stop_.ring(); }

  void start(const ServerLimits& limits) {
    server_.emplace(
        Address{"127.0.0.1"}, limits, [this](const WebRequest& request) { return handle(request); },
        [](std::string_view /*line*/) {});
    cut_ = std::async(std::launch::async, [this] {
      server_->run(stop_.file());
      return server_->drain();
    });
  }

  WebResponse handle(const WebRequest& request) {
    if (request.path == "/fail") throw Error("/secret/file is gone");
    if (request.path == "/large") return {.body = std::string(64 << 20, 'x')};
    if (request.path == "/hang") {
      is_hanging_.set_value();
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait(lock, request.abandoned, [] { return false; });
    }
    return {.body = "<" + request.body + ">"};
  }

  Client connect() const { return Client(server_->address()); }

  Doorbell stop_;
  std::promise<void> is_hanging_;
  std::optional<HttpServer> server_;
  std::future<std::size_t> cut_;
};

TEST_F(HttpServerTest, OnLoopbackAnswersToNoOtherName) {
  start({});
  const auto ask_for = [&](const std::string& host) {
    return connect().send("GET /echo HTTP/1.0\r\nHost: " + host + "\r\n\r\n").read();
  };
  for (const char* host : {"localhost", "localhost:8080", "127.0.0.1:1", "[::1]:8080"}) {
    EXPECT_THAT(ask_for(host), StartsWith("HTTP/1.1 200")) << host;
  }
  for (const char* host : {"site.example", "localhost.site.example:8080", ":8080"}) {
    EXPECT_THAT(ask_for(host), StartsWith("HTTP/1.1 403")) << host;
  }
}

TEST_F(HttpServerTest, AnswersPipelinedRequestsInOrder) {
  start({});
  const std::string answers =
      connect()
          .send(std::string(kChunked) + "2\r\nab\r\n1;note\r\nc\r\n0\r\nAfter: 1\r\n\r\n" +
                "HEAD /echo HTTP/1.1\r\n\r\n" + "GET /fail HTTP/1.1\r\n\r\n" +
                "POST /echo HTTP/1.0\r\nContent-Length: 1\r\n\r\nd")
          .read();
  EXPECT_THAT(answers, testing::MatchesRegex("[^<]*<abc>[^<]* 200 [^<]* 500 [^<]*<d>"));
  EXPECT_THAT(answers, Not(HasSubstr("secret")));
}

TEST_F(HttpServerTest, RefusesWhatIsBrokenOrTooLarge) {
  start({.body_bytes = 100});
  const std::string chunked(kChunked);
  const std::string chunk = "40\r\n" + std::string(64, 'x') + "\r\n";
  const std::string endless(100'000, 'x');
  const std::map<std::string, std::string> statuses{
      {"hello\r\n\r\n", "400"},
      {"\r\n\r\n", "400"},
      {"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", "400"},
      {"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", "400"},
      {"POST / HTTP/1.1\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
       "400"},
      {"POST / HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", "400"},
      {chunked + "zz\r\n", "400"},
      {"POST / HTTP/1.1\r\nContent-Length: 101\r\nExpect: 100-continue\r\n\r\n", "413"},
      {chunked + chunk + chunk, "413"},
      {"GET / HTTP/1.1\r\nName: " + endless + "\r\n\r\n", "431"},
      {chunked + "1;" + endless, "431"},
      {chunked + "0\r\nName: " + endless + "\r\n\r\n", "431"}};
  for (const auto& [request, status] : statuses) {
    EXPECT_THAT(connect().send(request).read(), StartsWith("HTTP/1.1 " + status))
        << request.substr(0, 100);
  }
}

TEST_F(HttpServerTest, ATrickleDoesNotKeepItsPlace) {
  start({.stall = milliseconds(200), .transfer = milliseconds(300)});
  for (const char* start : {"GET /", "POST / HTTP/1.1\r\nContent-Length: 9999\r\n\r\n"}) {
    Client client = connect();
    client.send(start);
    int sent = 0;
    for (; sent < 1000 && !client.has_news(10); ++sent) client.send("x");
    EXPECT_LT(sent, 1000);
    EXPECT_THAT(client.read(), StartsWith("HTTP/1.1 408"));
  }
  EXPECT_EQ(connect().read(), "");
}

TEST_F(HttpServerTest, DropsAClientThatDoesNotRead) {
  start({.stall = milliseconds(200)});
  Client client = connect();
  ASSERT_TRUE(client.send("GET /large HTTP/1.1\r\n\r\n").has_news(kPatienceMilliseconds));
  stop_.ring();
  EXPECT_EQ(cut_.get(), 0);
}

TEST_F(HttpServerTest, TurnsAwayAllButTheLimitAndThenReplacesTheIdle) {
  start({.connections = 1, .grace = milliseconds(50)});
  Client first = connect();
  ASSERT_THAT(first.send(kAwaiting).read("\r\n\r\n"), HasSubstr("100 Continue"));
  EXPECT_THAT(connect().send(kGet).read(),
              AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("--max-connections")));
  EXPECT_THAT(first.send("body").read(">"), EndsWith("<body>"));

  ASSERT_FALSE(first.has_news(100));
  std::string answer;
  for (int tries = 0; tries < 1000 && !answer.ends_with("<>"); ++tries) {
    answer = connect().send(kGet).read(">");
  }
  EXPECT_THAT(answer, EndsWith("<>"));
  EXPECT_EQ(first.read(), "");
}

TEST_F(HttpServerTest, DrainingFinishesWhatHasBegunAndTakesNoMore) {
  start({.grace = milliseconds(50)});
  Client idle = connect();
  ASSERT_THAT(idle.send(kGet).read(">"), HasSubstr("keep-alive"));
  Client busy = connect();
  ASSERT_THAT(busy.send(kAwaiting).read("\r\n\r\n"), HasSubstr("100 Continue"));
  stop_.ring();
  EXPECT_EQ(idle.read(), "");
  EXPECT_THAT(busy.send("body").read(), AllOf(HasSubstr("Connection: close"), EndsWith("<body>")));
  EXPECT_EQ(cut_.get(), 0);
  EXPECT_FALSE(connect().is_connected);
}

TEST_F(HttpServerTest, DrainingHasADeadline) {
  start({.drain = milliseconds(50)});
  Client client = connect();
  client.send("GET /hang HTTP/1.1\r\n\r\n");
  is_hanging_.get_future().wait();
  stop_.ring();
  EXPECT_EQ(cut_.get(), 1);
}

TEST(Accept, GoesByQualityThenByClosenessThenByOrder) {
  const std::map<std::string, std::string> types{
      {"", "application/json"},
      {"text/html, */*;q=0.8", "application/json"},
      {"Text/CSV; charset=UTF-8", "text/csv"},
      {"*/*, text/csv", "text/csv"},
      {"text/*", "text/csv"},
      {"application/jsonlines, application/json", "application/jsonlines"},
      {"text/csv;q=0.5, application/json", "application/json"},
      {"application/*;q=0, */*", "text/csv"}};
  for (const auto& [accept, type] : types)
    EXPECT_EQ(answer_form(accept).content_type, type) << accept;
  EXPECT_THROW(answer_form("text/csv;q=0, image/png"), Refusal);
}

TEST(Site, LeavesLoopbackOnlyWhenToldOrUnderSageMaker) {
  std::map<std::string, std::string> variables;
  const auto choose = [&](const SiteWishes& wishes) {
    const Site site = choose_site(wishes, [&](const char* name) {
      return variables.contains(name) ? std::optional(variables[name]) : std::nullopt;
    });
    return site.model_dir + " " + to_string(site.address);
  };
  EXPECT_EQ(choose({}), "/opt/ml/model 0.0.0.0:8080");
  variables["SAGEMAKER_BIND_TO_PORT"] = "9000";
  EXPECT_EQ(choose({}), "/opt/ml/model 0.0.0.0:9000");
  EXPECT_EQ(choose({.model_dir = "out"}), "out 127.0.0.1:8080");
  EXPECT_EQ(choose({"out", "::", 1}), "out [::]:1");
  variables["HOLDFAST_SAGEMAKER_ROOT"] = "trial";
  EXPECT_EQ(choose({}), "trial/model 127.0.0.1:9000");
  variables["SAGEMAKER_BIND_TO_PORT"] = "70000";
  EXPECT_THROW(choose({}), InputError);
}

}  // namespace
}  // namespace holdfast::server_test
