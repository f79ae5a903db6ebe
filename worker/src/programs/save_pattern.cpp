#include "programs/save_pattern.hpp"

#include "bounds.hpp"

#include <algorithm>

namespace callsign::worker {

std::string without_digits(std::string file) {
  std::erase_if(file, [](char letter) { return letter >= '0' && letter <= '9'; });
  return file;
}

void SavePattern::wrote(const std::string& file) {
  const std::string key = names_ == Names::exact ? file : without_digits(file);
  if (is_lost_ && key != first_) {
    return;
  }
  is_lost_ = false;
  if (written_.contains(key) || written_.size() == bounds::max_folder_files) {
    end_save();
  }
  written_.insert(key);
  order_.push_back(key);
  last_file_ = file;
}

void SavePattern::removed(const std::string& file) {
  if (!order_.empty() && file == last_file_) {
    // It was a draft, which has been renamed.
    written_.erase(order_.back());
    order_.pop_back();
    last_file_.clear();
  } else if (names_ == Names::exact && written_.contains(file)) {
    end_save();
  }
}

void SavePattern::end_save() {
  usual_ = usual_.value_or(written_);
  std::erase_if(*usual_, [this](const std::string& key) { return !written_.contains(key); });
  first_ = order_.front();
  ++saves_ended_;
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
