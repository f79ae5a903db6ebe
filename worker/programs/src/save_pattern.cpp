#include "save_pattern.hpp"

#include "bounds.hpp"

#include <algorithm>
#include <utility>

namespace callsign::worker {

std::string series_of(std::string file) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  const auto first = std::ranges::find_if(file, is_digit);
  const auto slash = std::find(first, file.end(), '/');
  file.erase(std::remove_if(first, slash, is_digit), slash);
  return file;
}

bool is_named_as_log(const std::filesystem::path& file) {
  const std::filesystem::path ending = file.extension();
  return ending == ".log" || ending == ".csv" || ending == ".jsonl" ||
         file.filename().string().starts_with("events.out.");
}

void SavePattern::wrote(const std::string& file) {
  const std::string key = names_ == Names::exact ? file : series_of(file);
  if (is_lost_ && key != first_) {
    return;
  }
  is_lost_ = false;
  has_repeated_ = has_repeated_ || written_.contains(key) || (usual_ && usual_->contains(key));
  if (written_.contains(key) || written_.size() == bounds::max_folder_files) {
    end_save();
  }
  written_.insert(key);
  order_.push_back(key);
  last_file_ = file;
}

void SavePattern::removed(const std::string& file) {
  if (!order_.empty() && file == last_file_) {
    // The last file written was a temporary one, and has been renamed.
    written_.erase(order_.back());
    order_.pop_back();
    last_file_.clear();
  } else if (names_ == Names::exact && written_.contains(file)) {
    end_save();
  }
}

void SavePattern::end_save() {
  if (!std::exchange(is_skipped_, false)) {
    usual_ = usual_.value_or(written_);
    std::erase_if(*usual_, [this](const std::string& key) { return !written_.contains(key); });
    ++saves_ended_;
  }
  first_ = order_.front();
  written_.clear();
  order_.clear();
}

void SavePattern::lose_track() {
  is_lost_ = true;
  written_.clear();
  order_.clear();
}

bool SavePattern::has_usual_files() const {
  return usual_ && std::includes(written_.begin(), written_.end(), usual_->begin(), usual_->end());
}

bool SavePattern::is_complete() const {
  return usual_ && has_usual_files() && !order_.empty() && usual_->contains(order_.back());
}

bool SavePattern::is_partial() const { return saves_ended_ >= 2 && !has_usual_files(); }

}  // namespace callsign::worker
