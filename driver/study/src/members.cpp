#include "members.hpp"

#include "search/perturb.hpp"

namespace callsign::driver {
namespace {

/// A member's last this many trials keep their checkpoints, for those that are a generation behind.
constexpr std::size_t kept_per_member = 3;

/// This many of the worst take over from as many of the best.
std::size_t quarter_of(std::size_t count) { return std::max<std::size_t>(count / 4, 1); }

bool can_be_continued(const Entry& entry) {
  return entry.trial.state == TrialState::complete && entry.ancestry.goes_on;
}

}  // namespace

Members::Members(const SweepFile& file, const StudyContents& contents)
    : file_(file), settings_(file.population.value()), entries_(contents.entries) {}

void Members::catch_up() {
  for (; trials_seen_ < entries_.size(); ++trials_seen_) {
    const Ancestry& ancestry = entries_[trials_seen_].ancestry;
    if (ancestry.member > trials_.size()) {
      throw BadFile("the study is damaged: a member of its population is missing");
    }
    trials_.resize(std::max(trials_.size(), ancestry.member + 1));
    trials_[ancestry.member].push_back(trials_seen_);
    generations_[ancestry.generation].push_back(trials_seen_);
  }
}

std::vector<Members::Ranked> Members::ranking_of(std::uint64_t generation) const {
  std::vector<Ranked> ranking;
  for (const std::uint64_t number : generations_.at(generation)) {
    if (const Entry& entry = entries_[number]; can_be_continued(entry)) {
      ranking.push_back(
          {file_.metrics[0].loss_of(entry.trial.value.value_or(0)), entry.ancestry.member});
    }
  }
  std::ranges::stable_sort(ranking, {}, &Ranked::loss);
  return ranking;
}

/// The member's latest trial that is not past this generation, or else its earliest that is kept.
std::optional<std::uint64_t> Members::donor_from(std::size_t member,
                                                 std::uint64_t generation) const {
  std::optional<std::uint64_t> donor;
  const std::vector<std::uint64_t>& trials = trials_[member];
  for (std::size_t back = 1; back <= std::min(trials.size(), kept_per_member); ++back) {
    if (const Entry& entry = entries_[trials[trials.size() - back]]; can_be_continued(entry)) {
      donor = entry.trial.number;
      if (entry.ancestry.generation <= generation) {
        break;
      }
    }
  }
  return donor;
}

/// Looks back along the member's own trials for a generation that half the population has ended.
std::optional<std::vector<Members::Ranked>> Members::ranking_if_behind(std::size_t member) const {
  const std::size_t enough = std::max<std::size_t>((settings_.size + 1) / 2, 2);
  for (const Entry* entry = &head_of(member); entry != nullptr && entry->ancestry.member == member;
       entry = entry->trial.parent ? &entries_[*entry->trial.parent] : nullptr) {
    if (std::vector<Ranked> ranking = ranking_of(entry->ancestry.generation);
        ranking.size() >= enough) {
      const double loss = file_.metrics[0].loss_of(entry->trial.value.value_or(0));
      const bool is_behind = loss >= ranking[ranking.size() - quarter_of(ranking.size())].loss &&
                             loss > ranking[quarter_of(ranking.size()) - 1].loss;
      return is_behind ? std::optional(std::move(ranking)) : std::nullopt;
    }
  }
  return std::nullopt;
}

std::optional<Members::Step> Members::next() const {
  if (trials_.size() < settings_.size) {
    return Step{trials_.size()};
  }
  std::optional<std::size_t> ready;
  for (std::size_t member = 0; member < settings_.size; ++member) {
    const Entry& head = head_of(member);
    const bool is_ready = can_be_continued(head) || head.trial.state == TrialState::failed;
    if (is_ready && (!ready || head.ancestry.generation < head_of(*ready).ancestry.generation)) {
      ready = member;
    }
  }
  if (!ready) {
    return std::nullopt;
  }
  const Entry& head = head_of(*ready);
  const bool has_failed = head.trial.state == TrialState::failed;
  std::vector<Ranked> ranking = has_failed
                                    ? ranking_of(head.ancestry.generation)
                                    : ranking_if_behind(*ready).value_or(std::vector<Ranked>());
  if (has_failed && ranking.empty() && head.trial.parent) {
    ranking = ranking_of(entries_[*head.trial.parent].ancestry.generation);
  }
  Random random(file_.seed.value_or(0), entries_.size());
  const std::optional<std::uint64_t> donor =
      ranking.empty() ? std::nullopt
                      : donor_from(ranking[random.below(quarter_of(ranking.size()))].member,
                                   head.ancestry.generation);
  if (donor) {
    return Step{*ready, donor,
                perturbed(file_.space, entries_[*donor].trial.params, settings_.moving, random)};
  }
  return has_failed ? Step{*ready} : Step{*ready, head.trial.number, head.trial.params};
}

std::set<std::uint64_t> Members::pinned() const {
  std::set<std::uint64_t> numbers;
  const auto has_finished = [this](const std::vector<std::uint64_t>& trials) {
    const Entry& head = entries_[trials.back()];
    return head.trial.state == TrialState::complete && !head.ancestry.goes_on;
  };
  if (trials_.size() >= settings_.size && std::ranges::all_of(trials_, has_finished)) {
    return numbers;
  }
  for (const std::vector<std::uint64_t>& trials : trials_) {
    numbers.insert(trials.end() - std::min<std::ptrdiff_t>(std::ssize(trials), kept_per_member),
                   trials.end());
    numbers.insert(entries_[trials.back()].trial.parent.value_or(trials.back()));
  }
  return numbers;
}

}  // namespace callsign::driver
