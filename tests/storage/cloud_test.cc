// What is decided without the network. tests/buckets has the rest.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <map>
#include <thread>

#include "core/storage/cloud/aws_credentials.h"
#include "core/storage/cloud/xml.h"
#include "core/storage/model_directory.h"
#include "core/storage/outage.h"
#include "core/storage/url.h"
#include "tests/support/files.h"

namespace holdfast::cloud_test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;
using testing::Optional;
using testing::ThrowsMessage;

class CloudTest : public testing::Test {
 protected:
  void put(std::string_view name, std::string_view text) const {
    std::filesystem::create_directories((folder_ / name).parent_path());
    write_file(folder_ / name, text);
  }

  CloudEnvironment with(std::map<std::string, std::string> variables = {}) const {
    variables["HOME"] = folder_.path();
    const auto variable = [variables](const char* name) {
      return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
    };
    return {.variable = variable, .sysfs = folder_ / "sys"};
  }

  std::string s3_url(std::string_view bucket, std::map<std::string, std::string> variables) const {
    const CloudEnvironment environment = with(std::move(variables));
    const AwsEndpoints endpoints(environment, AwsProfile(environment));
    return endpoints.s3(bucket, endpoints.region());
  }

 private:
  ScratchFolder folder_;
};

TEST_F(CloudTest, NoMetadataServerIsNamedOffItsCloud) {
  const auto expect_none = [&] {
    const CloudEnvironment laptop =
        with({{"AWS_REGION", "eu-west-1"}, {"GOOGLE_CLOUD_PROJECT", "p"}});
    EXPECT_EQ(aws_metadata_server(laptop), std::nullopt);
    EXPECT_EQ(google_metadata_server(laptop), std::nullopt);
  };
  expect_none();
  put("sys/class/dmi/id/sys_vendor", "Google\n");
  put("sys/class/dmi/id/product_name", "Eve\n");
  put("sys/hypervisor/uuid", "ec2e1916-9099-7caf-fd21-012345abcdef\n");
  expect_none();
}

TEST_F(CloudTest, FirmwareShowsAws) {
  put("sys/class/dmi/id/sys_vendor", "Amazon EC2\n");
  EXPECT_TRUE(aws_metadata_server(with()));
  EXPECT_FALSE(google_metadata_server(with()));
  EXPECT_FALSE(aws_metadata_server(with({{"AWS_EC2_METADATA_DISABLED", "True"}})));
  put("sys/class/dmi/id/sys_vendor", "Xen\n");
  put("sys/class/dmi/id/bios_version", "4.11.amazon\n");
  put("sys/hypervisor/uuid", "ec2e1916-9099-7caf-fd21-012345abcdef\n");
  EXPECT_TRUE(aws_metadata_server(with()));
}

TEST_F(CloudTest, FirmwareOrAPlatformShowsGoogle) {
  EXPECT_TRUE(google_metadata_server(with({{"CLOUD_ML_JOB_ID", "7"}})));
  put("sys/class/dmi/id/product_name", "Google Compute Engine\n");
  EXPECT_TRUE(google_metadata_server(with()));
  EXPECT_FALSE(aws_metadata_server(with()));
  EXPECT_FALSE(google_metadata_server(with({{"NO_GCE_CHECK", "true"}})));
}

TEST_F(CloudTest, AContainersTokenGoesToNoStrangerInTheClear) {
  for (const char* url : {"http://169.254.170.23/v1", "http://127.0.0.1:80/a", "https://a.test/"}) {
    EXPECT_TRUE(is_container_endpoint(url)) << url;
  }
  for (const char* url :
       {"http://a.test/", "http://127.0.0.1.a.test/", "http://localhost:1@a.test/",
        "http://169.254.170.2@a.test/", "file:///key"}) {
    EXPECT_FALSE(is_container_endpoint(url)) << url;
  }
}

TEST_F(CloudTest, FindsS3) {
  EXPECT_EQ(s3_url("data", {}), "https://data.s3.us-east-1.amazonaws.com");
  EXPECT_EQ(s3_url("a.b", {{"AWS_REGION", "cn-north-1"}}),
            "https://s3.cn-north-1.amazonaws.com.cn/a.b");
  put(".aws/config",
      "[default]\nregion = eu-west-1\n"
      "[profile own]\nservices = mine\nendpoint_url = http://all.test\n"
      "s3 =\n  addressing_style = virtual\n"
      "[services mine]\ns3 =\n  endpoint_url = http://s3.test:9000/\n");
  EXPECT_EQ(s3_url("data", {}), "https://data.s3.eu-west-1.amazonaws.com");
  EXPECT_EQ(s3_url("data", {{"AWS_PROFILE", "own"}}), "http://data.s3.test:9000");
  EXPECT_EQ(s3_url("data", {{"AWS_ENDPOINT_URL", "http://a"}, {"AWS_ENDPOINT_URL_S3", "http://b"}}),
            "http://b/data");
  EXPECT_THROW(s3_url("data", {{"AWS_PROFILE", "absent"}}), InputError);
  EXPECT_THROW(s3_url("data", {{"AWS_ENDPOINT_URL", "s3.test"}}), InputError);
  EXPECT_THROW(s3_url("data", {{"AWS_REGION", "a.test/"}}), InputError);
}

TEST_F(CloudTest, RefusesATimeoutThatIsNoNumber) {
  EXPECT_EQ(HttpLimits::of(with({{"HOLDFAST_BUCKET_TIMEOUT", "2.5"}})).timeout, 2500ms);
  for (const char* value : {"5s", "0", "nan", "1e9"}) {
    EXPECT_THROW(HttpLimits::of(with({{"HOLDFAST_BUCKET_TIMEOUT", value}})), InputError) << value;
  }
}

TEST(BucketUrlTest, IsToldFromAPath) {
  EXPECT_FALSE(is_url("/data/gs://x"));
  EXPECT_EQ(BucketUrl::parse("gs://b/a b/c//").key, "a b/c");
  EXPECT_EQ(BucketUrl::parse("s3://b").key, "");
  EXPECT_EQ(absolute_location("s3://b/out/"), "s3://b/out");
  EXPECT_EQ(absolute_location("/a/./b/"), "/a/b");
  for (const char* url : {"gs://", "gs:///hid", "s3://id:hidden@b/k", "https://a/b?hidden"}) {
    EXPECT_THAT([&] { BucketUrl::parse(url); },
                ThrowsMessage<InputError>(Not(HasSubstr("hidden"))));
  }
}

TEST(WireTextTest, ReadsXmlTextExactly) {
  const auto key_in = [](const std::string& element) {
    return xml_text(parse_xml("<R x='1'>\n <Keys>no</Keys>\n <C>" + element + "</C></R>"), "Key");
  };
  EXPECT_EQ(key_in("<Key>a&amp;lt;&#34;&#x41;&#13;&#xe4;</Key>"), "a&lt;\"A\rä");
  for (const std::string key : {" a ", "  ", "\ta\r\nb\n", "ä 日本"}) {
    EXPECT_EQ(key_in("<Key>" + key + "</Key>"), key);
  }
  EXPECT_EQ(key_in(""), "");
  EXPECT_EQ(xml_text(parse_xml("<R><Key>a</Key><Key>b"), "Key"), "");
}

TEST(WireTextTest, UndoesOnlyWholePercentEscapes) {
  EXPECT_EQ(percent_decode("a+%2b%zz%4"), "a +%zz%4");
}

TEST(WireTextTest, ReadsTimes) {
  const WallTime noon(1'772'366'400s);
  for (const char* text : {"2026-03-01T12:00:00Z", "2026-03-01T12:00:00.999+00:00",
                           "2026-03-01T13:30:00+01:30", "2026-03-01T12:00:00"}) {
    EXPECT_THAT(parse_iso_time(text), Optional(noon)) << text;
  }
  EXPECT_THAT(parse_http_time("Sun, 01 Mar 2026 12:00:00 GMT"), Optional(noon));
  EXPECT_FALSE(parse_iso_time(""));
  EXPECT_FALSE(parse_http_time(""));
}

TEST(ExpiringTest, KeepsNoCredentialThatHasExpired) {
  int fetches = 0;
  Expiring<int> credential([&]() -> Expiring<int>::Fetched {
    if (++fetches == 2) throw Error("down");
    return {.value = fetches, .expiry = wall_time_now() + (fetches == 1 ? 0h : 1h)};
  });
  EXPECT_EQ(credential.get(), 1);
  EXPECT_THROW(credential.get(), Error);
  EXPECT_EQ(credential.get(), 3);
  EXPECT_EQ(credential.get(), 3);
}

/// The first credential comes at once and lasts an hour. The test decides on the second.
class RefreshTest : public testing::Test {
 protected:
  using Fetched = Expiring<int>::Fetched;

  void SetUp() override { ASSERT_EQ(credential.get(), 1); }

  Fetched fetch() {
    const int number = ++fetches;
    if (number == 2) {
      is_asked.set_value();
      std::future<void> answer = second.get_future();
      if (answer.wait_for(1min) == std::future_status::ready) answer.get();
    }
    return {.value = number, .expiry = now.load() + 1h};
  }

  std::atomic<WallTime> now = WallTime();
  std::atomic<int> fetches = 0;
  std::promise<void> is_asked;
  std::promise<void> second;
  Expiring<int> credential{[this] { return fetch(); }, [this] { return now.load(); }};
};

TEST_F(RefreshTest, NobodyWaitsWhileTheOldCredentialIsGood) {
  now = WallTime(57min);
  EXPECT_EQ(credential.get(), 1);
  is_asked.get_future().wait();
  EXPECT_EQ(credential.get(), 1);

  now = WallTime(60min);
  auto waiter = std::async(std::launch::async, [&] { return credential.get(); });
  second.set_value();
  EXPECT_EQ(waiter.get(), 2);
  EXPECT_EQ(fetches, 2);
}

TEST_F(RefreshTest, AFailureInTheBackgroundIsTriedAgainBeforeTheExpiry) {
  second.set_exception(std::make_exception_ptr(Outage("down")));
  now = WallTime(57min);
  EXPECT_EQ(credential.get(), 1);
  is_asked.get_future().wait();
  // With a second left, half of that time has always passed.
  now = WallTime(60min - 1s);
  const Instant deadline = Instant::clock::now() + 1min;
  while (credential.get() == 1 && Instant::clock::now() < deadline) std::this_thread::yield();
  EXPECT_EQ(credential.get(), 3);
}

TEST_F(RefreshTest, ARefusedCredentialIsNotUsedAgain) {
  second.set_exception(std::make_exception_ptr(Outage("down")));
  credential.forget();
  EXPECT_THROW(credential.get(), Outage);
  EXPECT_EQ(credential.get(), 3);
}

TEST(OutageTest, IsKnownAgainFromItsText) {
  const Outage wrapped(std::string("data.train: ") + Outage("HTTP 503").what());
  EXPECT_STREQ(wrapped.what(), "data.train: HTTP 503; the service is unavailable");
  EXPECT_TRUE(tells_of_outage(std::string("failed (") + wrapped.what() + ")"));
  EXPECT_FALSE(tells_of_outage("cannot read /a: Resource temporarily unavailable"));
  EXPECT_THROW(pass_on_outage(wrapped), Outage);
  EXPECT_NO_THROW(pass_on_outage(Unavailable("Permission denied")));
}

}  // namespace
}  // namespace holdfast::cloud_test
