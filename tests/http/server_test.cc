// What no ordinary client can show: slow and broken requests, and limits that are short here.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/resource.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <future>
#include <list>
#include <map>

#include "core/http/server.h"
#include "core/net/endpoint.h"
#include "report/page_port.h"
#include "report/page_server.h"

namespace holdfast::server_test {
namespace {

using std::chrono::milliseconds;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr int kTimeoutMilliseconds = 30'000;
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

  bool has_input(int timeout_milliseconds) const {
    pollfd waiting{.fd = socket_.get(), .events = POLLIN};
    return ::poll(&waiting, 1, timeout_milliseconds) > 0;
  }

  /// Until it has seen `mark`, or without one until the server closes.
  std::string read(std::string_view mark = {}) {
    std::string text;
    std::array<char, 4096> bytes{};
    while (mark.empty() || text.find(mark) == std::string::npos) {
      if (!has_input(kTimeoutMilliseconds)) return text + "(and it stays open)";
      const ssize_t count = ::recv(socket_.get(), bytes.data(), bytes.size(), 0);
      if (count <= 0) break;
      text.append(bytes.data(), static_cast<std::size_t>(count));
    }
    return text;
  }

  void finish_sending() { ::shutdown(socket_.get(), SHUT_WR); }
  void close() { socket_ = {}; }

  bool is_connected = false;

 private:
  FileDescriptor socket_;
};

class HttpServerTest : public testing::Test {
 protected:
  void TearDown() override { stop_.ring(); }

  void start(const ServerLimits& limits) {
    const auto as_it_is = [](HttpStatus status, std::string_view message) {
      return WebResponse{.status = status, .body = std::string(message)};
    };
    server_.emplace(
        Address{"127.0.0.1"},
        HttpServerOptions{.handler = [this](const WebRequest& request) { return handle(request); },
                          .limits = limits,
                          .wording = {.error_response = as_it_is,
                                      .body_bytes_hint = " (--body)",
                                      .connections_hint = " (--max-connections)"}});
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
      was_abandoned_.set_value();
    }
    if (request.path == "/wait") {
      may_answer_.get_future().wait_for(milliseconds(kTimeoutMilliseconds));
      if (request.abandoned.stop_requested()) throw Error("abandoned");
    }
    return {.body = "<" + request.body + ">"};
  }

  Client connect() const { return Client(server_->address()); }

  Doorbell stop_;
  std::promise<void> is_hanging_;
  std::promise<void> was_abandoned_;
  std::promise<void> may_answer_;
  std::optional<HttpServer> server_;
  std::future<std::size_t> cut_;
};

TEST_F(HttpServerTest, OnLoopbackAnswersToNoOtherName) {
  start({});
  const auto ask_for = [&](const std::string& host) {
    return connect().send("GET /echo HTTP/1.0\r\nHost: " + host + "\r\n\r\n").read();
  };
  for (const char* host :
       {"localhost", "LocalHost.", "localhost:8080", "127.0.0.1:1", "[::1]:8080"}) {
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
  EXPECT_THAT(connect().send(chunked + chunk + chunk).read(), EndsWith("100 bytes (--body)"));
}

TEST_F(HttpServerTest, ATrickleDoesNotKeepItsPlace) {
  start({.stall = milliseconds(200), .transfer = milliseconds(300)});
  for (const char* start : {"GET /", "POST / HTTP/1.1\r\nContent-Length: 9999\r\n\r\n"}) {
    Client client = connect();
    client.send(start);
    int sent = 0;
    for (; sent < 1000 && !client.has_input(10); ++sent) client.send("x");
    EXPECT_LT(sent, 1000);
    EXPECT_THAT(client.read(), StartsWith("HTTP/1.1 408"));
  }
  EXPECT_EQ(connect().read(), "");
}

TEST_F(HttpServerTest, DropsAClientThatDoesNotRead) {
  start({.stall = milliseconds(200)});
  Client client = connect();
  ASSERT_TRUE(client.send("GET /large HTTP/1.1\r\n\r\n").has_input(kTimeoutMilliseconds));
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

  ASSERT_FALSE(first.has_input(100));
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

TEST_F(HttpServerTest, AbandonsTheRequestOfAClientThatHasGone) {
  start({});
  Client client = connect();
  client.send("GET /hang HTTP/1.1\r\n\r\n");
  is_hanging_.get_future().wait();
  client.close();
  EXPECT_EQ(was_abandoned_.get_future().wait_for(milliseconds(kTimeoutMilliseconds)),
            std::future_status::ready);
}

TEST_F(HttpServerTest, AnswersAClientThatHasOnlyFinishedSending) {
  start({});
  Client client = connect();
  client.send("GET /wait HTTP/1.1\r\n\r\n").send(kGet).finish_sending();
  // The first byte comes early, to find out whether the client is there.
  EXPECT_EQ(client.read("H"), "H");
  may_answer_.set_value();
  EXPECT_THAT(client.read(),
              AllOf(StartsWith("TTP/1.1 200 "), HasSubstr("<>HTTP/1.1 200 "), EndsWith("<>")));
}

TEST_F(HttpServerTest, CutsAConnectionAtTheEndOfItsLifetime) {
  start({.stall = std::chrono::hours(1), .lifetime = milliseconds(50)});
  EXPECT_EQ(connect().send("GET /").read(), "");
}

class PageServerTest : public testing::Test {
 protected:
  WebResponse answer(std::string_view path) {
    if (path == "/fail") throw Error("the cause");
    if (path == "/priority") return {.body = std::to_string(::getpriority(PRIO_PROCESS, 0))};
    if (path == "/slow") {
      if (++running_ > 1) has_overlapped_ = true;
      std::this_thread::sleep_for(milliseconds(20));
      --running_;
    }
    return {.body = "<" + std::string(path) + ">"};
  }

  Client connect() const { return Client(port_.address); }
  std::string ask(std::string_view request) const { return connect().send(request).read(); }

  std::atomic<int> running_ = 0;
  std::atomic<bool> has_overlapped_ = false;
  PagePort port_ = PagePort::bind({.host = "127.0.0.1"});
  std::optional<PageServer> server_{std::in_place, port_.address,
                                    [this](std::string_view path) { return answer(path); }};
};

TEST_F(PageServerTest, AnswersOneRequestAndForbidsCachingAndSniffing) {
  EXPECT_THAT(ask("GET /a?b HTTP/1.1\r\n\r\nGET /c HTTP/1.1\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 200"), HasSubstr("Connection: close\r\n"),
                    HasSubstr("Cache-Control: no-store\r\n"),
                    HasSubstr("X-Content-Type-Options: nosniff\r\n"), EndsWith("</a>")));
  EXPECT_THAT(ask("HEAD /a HTTP/1.1\r\n\r\n"),
              AllOf(HasSubstr("Content-Length: 4\r\n"), EndsWith("\r\n\r\n")));
  EXPECT_THAT(ask("GET /fail HTTP/1.1\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 500"), EndsWith("the cause\n")));
}

TEST_F(PageServerTest, OnlyReadsAndNeverWaitsForABody) {
  const std::string unsent = " / HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n";
  EXPECT_THAT(ask("POST" + unsent),
              AllOf(StartsWith("HTTP/1.1 405"), HasSubstr("Allow: GET, HEAD\r\n")));
  EXPECT_THAT(ask("GET" + unsent), EndsWith("</>"));
}

TEST_F(PageServerTest, RefusesAForeignHostAndALongHead) {
  EXPECT_THAT(ask("GET / HTTP/1.1\r\nHost: site.example\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 403"), HasSubstr("--listen")));
  const auto with_cookie = [&](std::size_t bytes) {
    return ask("GET / HTTP/1.1\r\nCookie: " + std::string(bytes, 'x') + "\r\n\r\n");
  };
  EXPECT_THAT(with_cookie(32'000), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(with_cookie(33'000), StartsWith("HTTP/1.1 431"));
}

TEST_F(PageServerTest, DropsTheOldestOf32ConnectionsAndAllWhenItEnds) {
  std::list<Client> slow;
  while (slow.size() < 32) slow.emplace_back(port_.address).send("GET / HT");
  EXPECT_THAT(ask(kGet), EndsWith("</echo>"));
  EXPECT_TRUE(slow.front().has_input(1000));
  EXPECT_EQ(slow.front().read(), "");
  slow.pop_front();
  EXPECT_THAT(slow.front().send("TP/1.1\r\n\r\n").read(), EndsWith("</>"));
  server_.reset();
  EXPECT_EQ(slow.back().read(), "");
}

TEST_F(PageServerTest, AnswersOneAtATimeAndAtLowPriority) {
  std::list<Client> clients;
  while (clients.size() < 4) clients.emplace_back(port_.address).send("GET /slow HTTP/1.1\r\n\r\n");
  for (Client& client : clients) EXPECT_THAT(client.read(), EndsWith("</slow>"));
  EXPECT_FALSE(has_overlapped_);
  EXPECT_THAT(ask("GET /priority HTTP/1.1\r\n\r\n"),
              EndsWith("\n" + std::to_string(std::max(5, ::getpriority(PRIO_PROCESS, 0)))));
}

TEST_F(PageServerTest, NamesAnAddressThatIsTaken) {
  EXPECT_THAT([&] { PagePort::bind(port_.address); },
              testing::ThrowsMessage<InputError>(
                  HasSubstr("--listen: cannot serve the page at " + to_string(port_.address))));
}

}  // namespace
}  // namespace holdfast::server_test
