#include "data/features/dates.h"

#include <gmock/gmock.h>

namespace holdfast::dates_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr double kHour = 3600;
/// 2024-01-31, by `date -u -d 2024-01-31 +%s`.
constexpr double kDay = 1706659200;

double instant_of(std::string_view text, const DateOrders& orders = {}) {
  const auto date = orders.read(text);
  EXPECT_TRUE(std::holds_alternative<Date>(date)) << text << " " << std::get<std::string>(date);
  return std::holds_alternative<Date>(date) ? std::get<Date>(date).instant : 0;
}

std::string complaint_of(std::string_view text, const DateOrders& orders = {}) {
  const auto date = orders.read(text);
  return std::holds_alternative<Date>(date) ? "accepted" : std::get<std::string>(date);
}

TEST(Dates, AreReadAsPeopleWriteThem) {
  for (const char* text :
       {"2024-01-31", "2024/1/31", "2024.01.31", "20240131", "31/01/2024", "31.1.2024", "1/31/2024",
        "1/31/24", "31 Jan 2024", "31-JAN-24", "31jan2024", "January 31st, 2024",
        "Wed, 31 Jan 2024 00:00:00 GMT", "2024-01-31 12:00 AM", "2024-01-30 24:00", "1706659200",
        "1706659200000"}) {
    EXPECT_EQ(instant_of(text), kDay) << text;
  }
  for (const char* text :
       {"2024-01-31 13:30", "2024-01-31T13:30:00Z", "20240131T1330", "20240131133000",
        "1/31/2024 1:30 PM", "2024-01-31 15:30:00+02:00", "2024-01-31T08:00:00.000-0530"}) {
    EXPECT_EQ(instant_of(text), kDay + (13.5 * kHour)) << text;
  }
  for (const char* text : {"2024-02", "02/2024", "02.2024", "Feb 2024"}) {
    EXPECT_EQ(instant_of(text), kDay + (24 * kHour)) << text;
  }
  EXPECT_EQ(instant_of("2024Q2"), instant_of("2024-04-01"));
  EXPECT_EQ(instant_of("2024-01-31 00:00:01.25"), kDay + 1.25);
}

TEST(Dates, KeepTheirLocalTime) {
  EXPECT_EQ(std::get<Date>(DateOrders().read("2024-01-31 15:30+02:00")).local,
            std::get<Date>(DateOrders().read("2024-01-31 15:30")).local);
}

TEST(Dates, AreNotMadeOfOtherText) {
  for (const char* text :
       {"", "soon", "7", "45322", "2023-02-29", "2024-13-01", "2024-01-31 25:00", "2024-01-31 9:5",
        "2024-01-31 13.30", "2024-01-31-13", "2024-01-31 13:00 PM", "2024-01-31 13:00 CET", "31/01",
        "Jan Feb 2024", "2024013113", "99999999999999999999999"}) {
    EXPECT_THAT(complaint_of(text), HasSubstr("is not a date")) << text;
  }
}

TEST(Dates, AreNeverGuessed) {
  EXPECT_THAT(complaint_of("01/02/2024"), HasSubstr("could be 2024-02-01 or 2024-01-02"));
  EXPECT_THAT(complaint_of("31/01/24"), HasSubstr("could be 2024-01-31 or 2031-01-24"));

  DateOrders orders;
  for (const char* text : {"2024-05-06", "no date"}) orders.narrow(text);
  EXPECT_THAT(orders.names(), IsEmpty());
  for (const char* text : {"01/02/2024", "13/02/2024", "02/13/2024"}) orders.narrow(text);
  EXPECT_THAT(orders.names(), ElementsAre("day_first"));
  EXPECT_EQ(instant_of("01/02/2024", DateOrders(orders.names())), kDay + (24 * kHour));
  EXPECT_THAT(complaint_of("02/13/2024", orders), HasSubstr("in another order"));
}

}  // namespace
}  // namespace holdfast::dates_test
