#include "family_table.hpp"

namespace callsign::driver::schedule {

Task* FamilyTable::find(wire::TaskId id) const {
  const auto found = tasks_.find(id);
  return found != tasks_.end() ? &*found->second : nullptr;
}

Task* FamilyTable::parent_of(const Task& task) const {
  return task.kin ? find(task.kin->parent) : nullptr;
}

void FamilyTable::adopt(Task& parent, Task& child) {
  if (parent.settled || parent.make_kin().is_doomed) {
    return doom(child);
  }
  child.make_kin().parent = parent.request.id;
  parent.kin->children.insert(child.request.id);
}

void FamilyTable::doom(Task& task) {
  if (Task* parent = parent_of(task)) {
    parent->kin->children.erase(task.request.id);
  }
  task.make_kin().parent = {};
  // An actor lasts while any task has its handle.
  if (task.role() != Role::constructor || !actors_.is_in_use(task.request.id)) {
    task.kin->is_doomed = true;
    doomed_.push_back(task.request.id);
  }
}

void FamilyTable::doom_children(Task& parent) {
  while (parent.kin && !parent.kin->children.empty()) {
    doom(*find(*parent.kin->children.begin()));
  }
}

std::optional<wire::TaskId> FamilyTable::take_doomed() {
  if (doomed_.empty()) {
    return std::nullopt;
  }
  const wire::TaskId id = doomed_.front();
  doomed_.pop_front();
  return id;
}

void FamilyTable::hold(Task& holder, std::uint64_t number, Kin::Held&& held) {
  const auto [entry, is_new] = holder.kin->requests.held.try_emplace(number, std::move(held));
  if (!is_new) {
    throw BadMessage("it gave two things one number");
  }
  if (entry->second.is_actor) {
    actors_.add_user(entry->second.task);
  }
}

void FamilyTable::drop(Task& holder, std::uint64_t number) {
  const auto entry = holder.kin->requests.held.extract(number);
  if (entry && entry.mapped().is_actor) {
    actors_.remove_user(entry.mapped().task);
  } else if (Task* child = entry ? find(entry.mapped().task) : nullptr;
             child != nullptr && child->yields() && !child->settled) {
    doom(*child);
  }
}

void FamilyTable::attempt_ended(Task& task) {
  while (!task.kin->requests.held.empty()) {
    drop(task, task.kin->requests.held.begin()->first);
  }
  task.kin->requests = {};
}

void FamilyTable::task_erased(Task& task) {
  Task* parent = parent_of(task);
  if (parent != nullptr) {
    parent->kin->children.erase(task.request.id);
  }
  if (task.kin->is_doomed) {
    return doom_children(task);
  }
  // An actor may keep the futures that its method has made.
  Task* heir = task.role() == Role::method ? find(task.request.actor) : parent;
  for (const wire::TaskId id : task.kin->children) {
    Task& child = *find(id);
    child.kin->parent = {};
    child.kin->live_ancestors = task.kin->live_ancestors;
    if (heir != nullptr) {
      adopt(*heir, child);
    }
  }
}

}  // namespace callsign::driver::schedule
