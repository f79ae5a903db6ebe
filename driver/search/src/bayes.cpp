#include "bayes.hpp"

#include "climber.hpp"
#include "outcomes.hpp"

#include <set>

namespace callsign::driver {
namespace {

constexpr std::size_t most_leaders = 5;
constexpr std::size_t most_points = 240;
/// The variance that a pruned point's estimate has beyond the noise.
constexpr double doubt_of_pruned = 0.02;

/// A model's cost is cubic in its points. Past the limit it gets the best, the latest, and an even
/// sample of the rest. Returns their places.
std::set<std::size_t> choose_points(const Points& ended, std::size_t most) {
  std::set<std::size_t> chosen;
  if (ended.size() > most) {
    Points ranked = ended;
    put_best_first(ranked, most / 3);
    const std::set<const Point*> best(ranked.begin(),
                                      ranked.begin() + static_cast<std::ptrdiff_t>(most / 3));
    for (std::size_t at = 0; at < ended.size(); ++at) {
      if (best.contains(ended[at]) || ended.size() - at <= most / 3) {
        chosen.insert(at);
      }
    }
  }
  // The early points are sampled more densely, since they are spread over the whole space.
  const std::size_t left = std::min(ended.size(), most) - chosen.size();
  for (std::size_t taken = 0; taken < left; ++taken) {
    const double share = static_cast<double>(taken) / static_cast<double>(left);
    chosen.insert(
        taken + static_cast<std::size_t>(share * share * static_cast<double>(ended.size() - left)));
  }
  return chosen;
}

bool may_be_feasible(const Point& point) {
  return std::ranges::none_of(point.excesses, [](double excess) { return excess > 0; });
}

/// What one model is made from.
struct Source {
  GaussianProcess::Data data;
  GaussianProcess::Settings settings;
};

/// Replaces the first `metrics` sources by one for `mixed`, with the mean of their settings.
void merge(std::vector<Source>& sources, std::size_t metrics, GaussianProcess::Data mixed) {
  GaussianProcess::Settings& mean = sources[0].settings;
  for (std::size_t metric = 1; metric < metrics; ++metric) {
    for (std::size_t at = 0; at < mean.size(); ++at) {
      mean[at] += (sources[metric].settings[at] - mean[at]) / static_cast<double>(metric + 1);
    }
  }
  sources[0].data = std::move(mixed);
  sources.erase(sources.begin() + 1, sources.begin() + static_cast<std::ptrdiff_t>(metrics));
}

/// Returns the model once the running points have joined it, and its means at all points, the
/// running ones last. For a metric, a running point is taken to be no better than the best so far.
std::pair<GaussianProcess, std::vector<double>> model_with(
    Source source, const std::vector<GaussianProcess::Row>& running, bool is_metric) {
  GaussianProcess::Data& data = source.data;
  GaussianProcess model(data, source.settings);
  const std::size_t ended = data.inputs.size();
  data.inputs.insert(data.inputs.end(), running.begin(), running.end());
  std::vector<double> means;
  double best = HUGE_VAL;
  for (const GaussianProcess::Prediction& prediction : model.predict(data.inputs)) {
    const bool is_running = means.size() >= ended;
    best = is_running ? best : std::min(best, prediction.mean);
    means.push_back(is_metric ? std::max(prediction.mean, best) : prediction.mean);
    if (is_running) {
      data.targets.push_back(means.back());
      data.doubts.push_back(GaussianProcess::exact);
    }
  }
  if (!running.empty()) {
    model = GaussianProcess(data, source.settings);
  }
  return {std::move(model), std::move(means)};
}

/// The best few of `points`, or their front. `reached` has their losses.
std::vector<Position> leaders_of(const Points& points, const std::vector<Losses>& reached) {
  std::vector<std::size_t> places;
  if (reached.empty() || reached[0].size() > 1) {
    places = pareto_front(reached);
  } else {
    std::vector<double> losses(reached.size());
    std::ranges::transform(reached, losses.begin(), [](const Losses& row) { return row[0]; });
    places = order_of(losses);
    places.resize(std::min(places.size(), most_leaders));
  }
  std::vector<Position> leaders(places.size());
  std::ranges::transform(places, leaders.begin(),
                         [&](std::size_t place) { return points[place]->position; });
  return leaders;
}

}  // namespace

Bayes::Evidence Bayes::evidence_from(Points ended) {
  Evidence evidence{{}, 1};
  std::size_t bounds = 0;
  for (const std::size_t at : choose_points(ended, most_points)) {
    evidence.points.push_back(ended[at]);
    evidence.metrics = std::max(evidence.metrics, ended[at]->losses.size());
    bounds = std::max(bounds, ended[at]->excesses.size());
  }
  for (std::size_t metric = 0; metric < evidence.metrics; ++metric) {
    evidence.targets.push_back(targets_of_metric(evidence.points, metric));
  }
  for (std::size_t bound = 0; bound < bounds; ++bound) {
    evidence.targets.push_back(targets_of_bound(evidence.points, bound));
  }
  return evidence;
}

GaussianProcess::Data Bayes::data_of(const Points& points, const Targets& targets) const {
  GaussianProcess::Data data;
  for (const std::size_t index : searched_) {
    data.is_ordered.push_back(space_.dimensions[index].distribution.is_ordered());
  }
  for (std::size_t at = 0; at < points.size(); ++at) {
    // An unknown target stays, with so much doubt that it says nothing.
    const bool is_known = !std::isnan(targets[at]);
    data.inputs.push_back(row_of(points[at]->position, searched_));
    data.targets.push_back(is_known ? targets[at] : 0);
    data.doubts.push_back(
        !is_known ? 1e4 : (points[at]->state == TrialState::pruned ? doubt_of_pruned : 0));
  }
  return data;
}

/// Refits the hyperparameters each time the points grow by a tenth. The points used depend only on
/// the history, so a resumed study gets the same fit.
void Bayes::refit(const Points& ended) {
  std::size_t count = 1;
  for (std::size_t next = 1; next <= ended.size(); next += std::max<std::size_t>(next / 10, 1)) {
    count = next;
  }
  if (std::exchange(fitted_points_, count) != count) {
    const Evidence evidence =
        evidence_from({ended.begin(), ended.begin() + static_cast<std::ptrdiff_t>(count)});
    settings_.clear();
    for (const Targets& targets : evidence.targets) {
      settings_.push_back(GaussianProcess::fit(data_of(evidence.points, targets)));
    }
  }
}

Position Bayes::propose(const History& history, const IsNew& is_new, Random& random) {
  Points ended;
  std::vector<GaussianProcess::Row> running;
  for (const Point& point : history) {
    if (!point.position.empty()) {
      point.has_ended() ? ended.push_back(&point)
                        : running.push_back(row_of(point.position, searched_));
    }
  }
  refit(ended);
  running.erase(
      running.begin(),
      running.end() - std::min(std::ssize(running), static_cast<std::ptrdiff_t>(most_points / 2)));
  const Evidence evidence = evidence_from(std::move(ended));

  std::vector<Source> sources;
  sources.reserve(evidence.targets.size());
  for (std::size_t model = 0; model < evidence.targets.size(); ++model) {
    GaussianProcess::Data data = data_of(evidence.points, evidence.targets[model]);
    // The last fit may have come before any point had reported this one.
    GaussianProcess::Settings settings =
        settings_.size() == evidence.targets.size() ? settings_[model] : GaussianProcess::fit(data);
    sources.push_back({std::move(data), std::move(settings)});
  }
  std::size_t metrics = evidence.metrics;
  if (metrics > 2) {
    // Beyond two metrics, each proposal pursues its own mix of them.
    std::vector<double> weights(metrics);
    std::ranges::generate(weights, [&] { return -std::log(random.uniform()); });
    const auto first = evidence.targets.begin();
    const Targets mixed =
        scalarised({first, first + static_cast<std::ptrdiff_t>(metrics)}, weights);
    merge(sources, std::exchange(metrics, 1), data_of(evidence.points, mixed));
  }

  // Points count by their predicted means, since with noise the best observed one is partly luck.
  std::vector<GaussianProcess> models;
  std::vector<Losses> means(evidence.points.size() + running.size());
  for (Source& source : sources) {
    const bool is_metric = models.size() < metrics;
    auto [model, predicted] = model_with(std::move(source), running, is_metric);
    models.push_back(std::move(model));
    for (std::size_t at = 0; is_metric && at < means.size(); ++at) {
      means[at].push_back(predicted[at]);
    }
  }
  Points feasible;
  std::vector<Losses> reached;
  for (std::size_t at = 0; at < evidence.points.size(); ++at) {
    if (evidence.points[at]->has_loss() && may_be_feasible(*evidence.points[at])) {
      feasible.push_back(evidence.points[at]);
      reached.push_back(means[at]);
    }
  }
  std::vector<Position> leaders = leaders_of(feasible, reached);
  if (leaders.empty()) {
    leaders.push_back(evidence.points.back()->position);
  }
  // With bounds, a running point may turn out to have reached nothing.
  if (models.size() == metrics) {
    reached.insert(reached.end(), means.end() - std::ssize(running), means.end());
  }
  const Acquisition acquisition(std::move(models), metrics, reached);
  return Climber(space_, acquisition, is_new, random).maximise(leaders);
}

}  // namespace callsign::driver
