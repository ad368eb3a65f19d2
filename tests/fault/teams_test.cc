#include "fault/teams.h"

#include <gmock/gmock.h>

namespace holdfast::teams_test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Incarnation worker(char name) { return static_cast<Incarnation>(name); }

class FormTeams : public testing::Test {
 protected:
  /// Each worker is a letter.
  void add_host(const std::string& workers) {
    for (const char name : workers) candidates_[worker(name)] = {.host = workers};
  }

  TeamReport& report_of(char name) { return candidates_.at(worker(name)).report; }

  /// `lanes` has the owner of each.
  std::vector<std::string> form(const std::string& lanes) {
    std::vector<Incarnation> owners;
    for (const char name : lanes) owners.push_back(worker(name));
    teams_ = form_teams(teams_, owners, candidates_, static_cast<TeamId>(++plans_));
    std::vector<std::string> names;
    for (const Team& team : teams_) {
      std::string& members = names.emplace_back();
      for (const Teammate& member : team.members) members += static_cast<char>(member.worker);
    }
    return names;
  }

  const Team& first() const { return teams_.at(0); }

 private:
  std::map<Incarnation, TeamCandidate> candidates_;
  std::vector<Team> teams_;
  std::uint64_t plans_ = 0;
};

TEST_F(FormTeams, EachHostTakesTheLargestSubtreesThatItHolds) {
  add_host("abcd");
  add_host("wxyz");
  EXPECT_THAT(form("abcdwxyz"), ElementsAre("abcd", "wxyz"));
  EXPECT_THAT(form("aabcwwww"), ElementsAre("abc"));
  EXPECT_THAT(form("abcwxyz"), ElementsAre("ab", "xyz"));
  EXPECT_THAT(form("awbxcydz"), IsEmpty());
}

TEST_F(FormTeams, AMemberHoldsOneSubtree) {
  add_host("abcd");
  EXPECT_THAT(form("abca"), IsEmpty());
  EXPECT_THAT(form("abbcd"), IsEmpty());
  EXPECT_THAT(form("ab?c"), ElementsAre("ab"));
}

TEST_F(FormTeams, ATeamKeepsItsIdUntilItFails) {
  add_host("ab");
  form("ab");
  const TeamId id = first().id;
  form("ab");
  EXPECT_EQ(first().id, id);

  report_of('b') = {.failed = id};
  form("ab");
  const TeamId next = first().id;
  EXPECT_NE(next, id);
  form("ab");
  EXPECT_EQ(first().id, next);
}

}  // namespace
}  // namespace holdfast::teams_test
