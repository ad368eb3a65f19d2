#include "core/storage/lease.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/hash.h"
#include "core/storage/cloud/wire_text.h"
#include "core/storage/unavailable.h"

namespace holdfast {
namespace {

/// Room for the longest host name, three times.
constexpr std::size_t kLeaseBytes = 2048;
constexpr int kMostLeaseReads = 4;

std::string checksum_line(std::string_view line) { return fmt::format("{:016x}", hash_text(line)); }

/// A line of JSON, a line with its checksum, and spaces.
std::string lease_text(const Lease& lease) {
  nlohmann::json json = {{"state", lease.state},
                         {"holder", lease.holder},
                         {"host", lease.host},
                         {"process", lease.process},
                         {"begins_run", lease.begins_run},
                         {"supervisors", lease.supervisors},
                         {"nanoseconds", lease.length.count()},
                         {"renewals", lease.renewals}};
  if (lease.master) json["master"] = {lease.master->host, lease.master->port, lease.master->local};
  const std::string line = json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  std::string text = fmt::format("{}\n{}\n", line, checksum_line(line));
  if (text.size() > kLeaseBytes) throw InputError("this host's name is too long: " + lease.host);
  text.resize(kLeaseBytes, ' ');
  return text;
}

/// Leaves `lease` as it is unless the text is whole.
void parse_lease(std::string_view text, Lease& lease) {
  const std::string_view line = text.substr(0, text.find('\n'));
  if (!text.substr(line.size()).starts_with('\n' + checksum_line(line))) return;
  const nlohmann::json json = nlohmann::json::parse(line);
  lease.state = json.at("state");
  lease.holder = json.at("holder");
  lease.host = json.at("host");
  lease.process = json.at("process");
  lease.begins_run = json.at("begins_run");
  lease.supervisors = json.at("supervisors");
  lease.length = Duration(json.at("nanoseconds").get<Duration::rep>());
  lease.renewals = json.at("renewals");
  if (const auto master = json.find("master"); master != json.end()) {
    lease.master = Address{.host = master->at(0), .port = master->at(1), .local = master->at(2)};
  }
}

}  // namespace

std::string file_of_term(std::string_view folder, Term term) {
  return fmt::format("{}/{}", folder, static_cast<std::uint64_t>(term));
}

std::string Lease::file() const { return file_of_term(folder, term); }

std::vector<Term> list_terms(const Store& store, std::string_view folder) {
  std::vector<Term> terms;
  for (const std::string& name : store.list(folder)) {
    const std::optional<std::uint64_t> number = parse_decimal(name);
    if (number && std::to_string(*number) == name) terms.push_back(static_cast<Term>(*number));
  }
  std::ranges::sort(terms);
  return terms;
}

std::optional<Lease> read_lease(const Store& store, std::string_view folder) {
  // The file may be rewritten as it is read, or be removed by a successor after the listing.
  for (int reads = 1;; ++reads) {
    const std::vector<Term> terms = list_terms(store, folder);
    if (terms.empty()) return std::nullopt;
    Lease lease{.folder = std::string(folder), .term = terms.back()};
    parse_lease(store.read_text(lease.file()).value_or(""), lease);
    if (lease.holder != Incarnation::none || reads == kMostLeaseReads) return lease;
  }
}

bool claim_lease(LeaseStore& store, const Lease& lease) {
  if (!store.create(lease.file(), lease_text(lease))) return false;
  // The name may have been free only because a later holder had removed it.
  const std::vector<Term> terms = list_terms(store, lease.folder);
  if (terms.empty() || terms.back() != lease.term) return false;
  for (const Term term : terms) {
    if (term < lease.term) store.remove(file_of_term(lease.folder, term));
  }
  return true;
}

std::optional<Lease> later_lease(const Store& store, Term term, Incarnation holder,
                                 std::string_view folder) {
  std::optional<Lease> newest = read_lease(store, folder);
  if (newest && newest->term > term) return newest;
  const bool is_same = newest && newest->term == term &&
                       (newest->holder == holder || newest->holder == Incarnation::none);
  if (!is_same) throw DirectoryLost(store.locate(""));
  return std::nullopt;
}

std::optional<Lease> renew_lease(LeaseStore& store, const Lease& lease) {
  std::optional<Lease> later = later_lease(store, lease.term, lease.holder, lease.folder);
  if (!later) store.rewrite(lease.file(), lease_text(lease));
  return later;
}

}  // namespace holdfast
