// What is decided without the network. tests/buckets has the rest.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "core/storage/cloud/aws_credentials.h"
#include "core/storage/model_directory.h"
#include "core/storage/url.h"
#include "tests/support/files.h"

namespace holdfast::cloud_test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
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

  Surroundings with(std::map<std::string, std::string> variables = {}) const {
    variables["HOME"] = folder_.path();
    const auto variable = [variables](const char* name) {
      return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
    };
    return {.variable = variable, .sysfs = folder_ / "sys"};
  }

  std::string s3_url(std::string_view bucket, std::map<std::string, std::string> variables) const {
    const Surroundings surroundings = with(std::move(variables));
    const AwsEndpoints endpoints(surroundings, AwsProfile(surroundings));
    return endpoints.s3(bucket, endpoints.region());
  }

 private:
  ScratchFolder folder_;
};

TEST_F(CloudTest, NoMetadataServerIsNamedOffItsCloud) {
  const auto expect_none = [&] {
    const Surroundings laptop = with({{"AWS_REGION", "eu-west-1"}, {"GOOGLE_CLOUD_PROJECT", "p"}});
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

TEST(WireTextTest, ReadsXml) {
  const std::string xml = "<R x='1'><Keys>no</Keys><Key/><Key>a&amp;lt;&#34;&#x41;&b</Key><Key>c";
  EXPECT_THAT(xml_elements(xml, "Key"), ElementsAre("a&amp;lt;&#34;&#x41;&b"));
  EXPECT_EQ(xml_text(xml, "Key"), "a&lt;\"A&b");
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

}  // namespace
}  // namespace holdfast::cloud_test
