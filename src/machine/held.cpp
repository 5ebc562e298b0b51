#include "machine/held.h"

#include <algorithm>
#include <utility>

namespace foothill {

bool is_put_off(const Holds& holds) {
  return std::ranges::any_of(holds, [](const auto& hold) { return !hold->end && !hold->is_exchange(); });
}

Mark resolved(const Mark& mark) {
  Mark own = mark;
  own.behind.clear();
  for (const auto& hold : mark.behind) {
    if (!hold->end) continue;
    own.clock.join(hold->end->clock);
    own.time = std::max(own.time, hold->end->time);
    if (!hold->is_exchange()) own.entry = hold->end->entry;
  }
  return own;
}

Holds Held::behind(Stream stream) const {
  const auto found = behind_.find(handle(stream));
  return found == behind_.end() ? Holds() : found->second.second;
}

Holds Held::on_device(int device) const {
  Holds found;
  std::ranges::copy_if(queue_, std::back_inserter(found),
                       [&](const auto& own) { return own->stream.device == device; });
  return found;
}

std::shared_ptr<Hold> Held::add(Stream stream, Site site) {
  auto hold = queue_.emplace_back(std::make_shared<Hold>());
  hold->stream = stream;
  hold->site = site;
  hold->after = behind(stream);
  behind_[handle(stream)] = {stream, {hold}};
  return hold;
}

std::shared_ptr<Hold> Held::add_exchange(Stream stream, Site site) {
  auto hold = add(stream, site);
  hold->provisional = streams_.latest();
  return hold;
}

std::shared_ptr<Hold> Held::put_off(Stream stream, Site site) { return add(stream, site); }

Mark Held::mark(Stream stream) {
  if (puts_off(stream)) return {.stream = stream, .behind = {add(stream, kNoSite)}};
  Mark mark = streams_.mark(stream);
  if (!empty()) mark.behind = behind(stream);
  return mark;
}

void Held::wait(Stream stream, const Mark& mark, Site site) {
  if (puts_off(stream) || is_put_off(mark.behind)) {
    add(stream, site)->awaited = mark;
    return;
  }
  if (mark.behind.empty()) return streams_.wait(stream, mark, site);
  streams_.wait(stream, resolved(mark), site);
  for (const auto& hold : mark.behind) {
    if (hold->end) continue;
    auto& [own, holds] = behind_[handle(stream)];
    own = stream;
    if (std::ranges::find(holds, hold) == holds.end()) holds.push_back(hold);
  }
}

void Held::signal(ExternalEvent& event, ExternalEvent::Action action, Stream stream, Site site) {
  using Action = ExternalEvent::Action;
  if (action == Action::reset) {
    if (!puts_off(stream)) event.recorded.reset();  // or it comes after a wait that will have used the record
  } else if (action == Action::record) {
    std::erase_if(event.waiters, [](const auto& waiter) { return waiter.expired() || !waiter.lock()->is_for_event; });
    if (event.waiters.empty()) {
      event.recorded = mark(stream);
    } else {
      event.waiters.front().lock()->awaited = mark(stream);
      event.waiters.pop_front();
    }
  } else if (event.recorded) {
    wait(stream, *std::exchange(event.recorded, {}), kNoSite);
  } else {
    const auto hold = add(stream, site);
    hold->is_for_event = true;
    event.waiters.push_back(hold);
  }
}

std::shared_ptr<Hold> Held::take() {
  const auto found = std::ranges::find_if(queue_, [](const auto& hold) {
    const bool has_mark = hold->awaited ? !is_put_off(hold->awaited->behind) : !hold->is_for_event;
    return !hold->is_exchange() && !hold->is_taken && has_mark && !is_put_off(hold->after);
  });
  if (found == queue_.end()) return nullptr;
  (*found)->is_taken = true;
  return *found;
}

void Held::begin(const Hold& hold) {
  for (const auto& earlier : hold.after) apply(hold.stream, *earlier);
  if (hold.awaited) streams_.wait(hold.stream, resolved(*hold.awaited), hold.is_for_event ? kNoSite : hold.site);
}

// Its place in the order is the stream's already.
void Held::apply(Stream stream, const Hold& over) {
  if (over.end) streams_.timeline.wait(stream, over.end->time);
}

void Held::finish(const std::shared_ptr<Hold>& hold, Time ready) {
  if (hold->provisional) {
    for (const auto& earlier : hold->after) {
      if (earlier->end) ready = std::max(ready, earlier->end->time);
    }
    hold->end = {.stream = hold->stream, .time = streams_.postpone(hold->stream, *hold->provisional, ready)};
  } else {
    hold->end = streams_.mark(hold->stream);
  }
  hold->after.clear();
  hold->awaited.reset();
  hold->is_for_event = false;
  queue_.erase(std::ranges::find(queue_, hold));
  for (auto next = behind_.begin(); next != behind_.end();) {
    auto& [stream, holds] = next->second;
    if (std::erase(holds, hold) > 0) apply(stream, *hold);
    next = holds.empty() ? behind_.erase(next) : std::next(next);
  }
}

bool Held::is_resuming() const {
  return std::ranges::any_of(queue_, [](const auto& hold) { return hold->is_taken; });
}

std::vector<Site> Held::give_up() {
  std::vector<Site> sites;
  for (const auto& hold : queue_) {
    if (!std::exchange(hold->is_for_event, false)) continue;
    hold->awaited.reset();
    sites.push_back(hold->site);
  }
  return sites;
}

}  // namespace foothill
