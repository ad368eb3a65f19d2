#include "data/features/dates.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "data/features/date_survey.h"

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
  for (const char* text : {"2024-01-31",
                           "2024/1/31",
                           "2024.01.31",
                           "20240131",
                           "31/01/2024",
                           "31.1.2024",
                           "1/31/2024",
                           "1/31/24",
                           "31 Jan 2024",
                           "31-JAN-24",
                           "31jan2024",
                           "January 31st, 2024",
                           "Wed, 31 Jan 2024 00:00:00 GMT",
                           "2024-01-31 12:00 AM",
                           "2024-01-31 0:00 AM",
                           "2024-01-30 24:00",
                           "1706659200",
                           "1706659200000",
                           "1706659200000000",
                           "1706659200000000000",
                           "1706659200.0",
                           " 2024-1-31 ",
                           "2024-Jan-31",
                           "Wednesday, January 31, 2024",
                           "31st January 2024",
                           "2024-01-31T00:00:00.000"}) {
    EXPECT_EQ(instant_of(text), kDay) << text;
  }
  for (const char* text :
       {"2024-01-31 13:30", "2024-01-31T13:30:00Z", "20240131T1330", "20240131133000",
        "1/31/2024 1:30 PM", "2024-01-31 15:30:00+02:00", "2024-01-31T08:00:00.000-0530",
        "1/31/24 1:30:00\u202Fpm", "31.01.2024 13:30", "2024-01-31 14:30+01", "202401311330",
        "2024-01-31 13:30:00 UTC", "31 Jan 2024 12:30 GMT-1", "2024-01-31 13:30:00,000"}) {
    EXPECT_EQ(instant_of(text), kDay + (13.5 * kHour)) << text;
  }
  for (const char* text : {"2024-02", "02/2024", "02.2024", "Feb 2024", "Feb-24", "2024.02"}) {
    EXPECT_EQ(instant_of(text), kDay + (24 * kHour)) << text;
  }
  EXPECT_EQ(instant_of("2024Q2"), instant_of("2024-04-01"));
  EXPECT_EQ(instant_of("Q4 2024"), instant_of("2024-10-01"));
  EXPECT_EQ(instant_of("Thurs 5 Sept 2024"), instant_of("2024-09-05"));
  EXPECT_EQ(instant_of("August 1st, 69"), instant_of("1969-08-01"));
  EXPECT_EQ(instant_of("1 Sep 68"), instant_of("2068-09-01"));
  EXPECT_EQ(instant_of("2024-01-31 12:30 PM"), kDay + (12.5 * kHour));
  EXPECT_EQ(instant_of("2024-01-31 00:00:01.25"), kDay + 1.25);
}

TEST(Dates, MeanTheSameInThePlainIsoForm) {
  for (const char* text :
       {"0987-12-31", "2000-02-29", "1969-12-31 23:59:59", "2024-07-08T09:10:11Z",
        "2024-07-08 09:10", "2024-07-08T09:10:11.125-03:30", "2024-07-08 09:10+14:00"}) {
    // A space before it leaves it to the library.
    EXPECT_EQ(DateOrders().read(text), DateOrders().read(fmt::format(" {}", text))) << text;
    EXPECT_TRUE(may_be_date(text)) << text;
  }
}

TEST(Dates, KeepTheirLocalTime) {
  EXPECT_EQ(std::get<Date>(DateOrders().read("2024-01-31 15:30+02:00")).local,
            std::get<Date>(DateOrders().read("2024-01-31 15:30")).local);
}

TEST(Dates, AreNotMadeOfOtherText) {
  for (const char* text : {"",
                           "soon",
                           "7",
                           "45322",
                           "2023-02-29",
                           "2024-13-01",
                           "2024-01-31 25:00",
                           "2024-01-31 9:5",
                           "2024-01-31 13.30",
                           "2024-01-31-13",
                           "2024-01-31 13:00 PM",
                           "2024-01-31 13:00 CET",
                           "31/01",
                           "Jan Feb 2024",
                           "2024013113",
                           "99999999999999999999999",
                           "1.2.3",
                           "2024Q5",
                           "2024Q0",
                           "2024",
                           "2024-01-31 12:60",
                           "2024-01-31 12:00:60",
                           "2024-01-31 24:01",
                           "2024-01-31 133",
                           "10.5",
                           "Jan 24",
                           "May",
                           "2024-02-30T00:00:00Z",
                           "2024-01-31 13:00+",
                           "1/31/202",
                           "1/31/24 0:00:999999999999",
                           "202402301200"}) {
    EXPECT_THAT(complaint_of(text), HasSubstr("is not a date")) << text;
  }
}

TEST(Dates, AreNeverGuessed) {
  EXPECT_THAT(complaint_of("01/02/2024"),
              HasSubstr("could be 2024-02-01 or 2024-01-02; set data.date_order"));
  EXPECT_THAT(complaint_of("31/01/24"), HasSubstr("could be 2024-01-31 or 2031-01-24"));

  DateOrders orders;
  for (const char* text : {"2024-05-06", "no date"}) orders.narrow(text);
  EXPECT_THAT(orders.names(), IsEmpty());
  for (const char* text : {"01/02/2024", "13/02/2024", "02/13/2024"}) orders.narrow(text);
  EXPECT_THAT(orders.names(), ElementsAre("day_first"));
  EXPECT_EQ(instant_of("01/02/2024", DateOrders(orders.names())), kDay + (24 * kHour));
  EXPECT_THAT(complaint_of("02/13/2024", orders), HasSubstr("in another order"));
}

DateOrders surveyed(const std::vector<std::string>& column) {
  std::array<DateSurvey, 2> halves;
  for (std::size_t i = 0; i < column.size(); ++i) halves.at(i % 2).note(column[i]);
  halves[0].merge(halves[1]);
  return halves[0].conclude();
}

TEST(Dates, AreSettledByEvenSteps) {
  const auto settled = [](const char* format, int months, int days) {
    std::vector<std::string> column;
    for (int i = 0; i < months * days; ++i) {
      const int month = i / days;
      column.push_back(
          fmt::format(fmt::runtime(format), 1 + (i % days), 1 + (month % 12), 23 + (month / 12)));
    }
    return surveyed(column).names();
  };
  EXPECT_THAT(settled("{0:02}/{1:02}/20{2}", 14, 1), ElementsAre("day_first"));
  EXPECT_THAT(settled("{1}/{0}/20{2}", 14, 1), ElementsAre("month_first"));
  EXPECT_THAT(settled("{0:02}.{1:02}.{2}", 3, 28), ElementsAre("day_first"));
  EXPECT_THAT(settled("{2}/{1:02}/{0:02}", 3, 28), ElementsAre("year_first"));
  // Twelve months, or twelve days of January.
  EXPECT_THAT(settled("{0:02}/{1:02}/20{2}", 12, 1), ElementsAre("day_first", "month_first"));
}

TEST(Dates, InMillisecondsAreNeverTakenForSeconds) {
  // 9783-07-20 00:00 has the same digits.
  EXPECT_EQ(instant_of("978307200000"), instant_of("2001-01-01"));
  EXPECT_EQ(instant_of("-315619200000"), instant_of("1960-01-01"));
  const DateOrders orders(surveyed({"2678400000", "0", "31536000000"}).names());
  EXPECT_EQ(instant_of("2678400000", orders), instant_of("1970-02-01"));
  EXPECT_EQ(instant_of("191203200000", orders), instant_of("1976-01-23"));
  EXPECT_THAT(complaint_of("20240131", orders), HasSubstr("is not a date"));
  EXPECT_THAT(surveyed({"202402281200", "202402301200"}).names(), IsEmpty());
  EXPECT_EQ(instant_of("0", orders), instant_of("1970-01-01"));
  EXPECT_EQ(instant_of("1706659200", surveyed({"1706659200000"})), kDay);
}

}  // namespace
}  // namespace holdfast::dates_test
