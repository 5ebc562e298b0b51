#include "serving/simulator.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <iterator>
#include <queue>
#include <stdexcept>
#include <tuple>
#include <unordered_map>

#include "serving/instance.h"

namespace foothill::serving {
namespace {

struct Event {
  // In the order in which they happen at one instant: a step is scheduled once all else is known.
  enum Kind : std::uint8_t { step_ends, transfer_ends, reaches_engine, wakes };

  double seconds;
  Kind kind;
  std::int64_t serial;
  int server;
  int rank;
  Sequence* sequence;

  bool operator>(const Event& other) const {
    return std::tie(seconds, kind, serial) > std::tie(other.seconds, other.kind, other.serial);
  }
};

// An instance as the router sees it.
struct Server {
  Instance instance;
  int load = 0;
  std::deque<Sequence*> unlinked;  // beyond max_links
  double wake_seconds = kNever;
  std::vector<Instance::Ended> ended;  // in the last step, until the engine learns of it
};

// A prompt's cache, which its prefill instance holds until the decode instance has pulled it.
struct Held {
  Sequence* sequence;
  int server;
  int rank;
};

class Simulation {
 public:
  Simulation(const Workload& workload, const std::vector<Pool>& pools, bool log_steps)
      : workload_(workload), pools_(pools), log_steps_(log_steps), requests_(std::ssize(workload.input_tokens)) {
    outcome_.fates.resize(requests_, Fate::unsent);
    for (auto* times : {&outcome_.sent_seconds, &outcome_.first_token_seconds, &outcome_.end_seconds}) {
      times->resize(requests_);
    }
    outcome_.input_tokens = workload.input_tokens;
    outcome_.output_tokens = workload.output_tokens;
    outcome_.pools.resize(pools.size());
    for (std::size_t pool = 0; pool < pools.size(); ++pool) {
      if (pool == first_decoding(pools)) prefill_servers_ = static_cast<int>(servers_.size());
      for (int index = 0; index < pools[pool].instances; ++index) {
        servers_.push_back({Instance(pools[pool], workload.prefix_unit_tokens, workload.seed, outcome_.pools[pool])});
      }
    }
    if (workload.warm_prefix && !workload.prefix_ids.empty()) warm();
  }

  Outcome run(const Progress& progress) && {
    constexpr std::uint64_t kEventsPerReport = 4096;
    for (std::uint64_t events = 1;; ++events) {
      if (events % kEventsPerReport == 0 && progress) progress(share_done());
      const double send_at = next_send_seconds();
      const double event_at = events_.empty() ? kNever : events_.top().seconds;
      const double next = std::min(send_at, event_at);
      if (next == kNever || next > workload_.window_seconds) break;
      outcome_.in_flight_seconds += in_flight_ * (next - now_);
      now_ = next;
      if (send_at <= event_at) {
        send(next_request_++);
      } else {
        const Event event = events_.top();
        events_.pop();
        handle(event);
      }
    }
    if (in_flight_ > 0 && workload_.window_seconds == kNever) throw std::logic_error("[simulate] the engine stalled");
    for (const Server& server : servers_) server.instance.add_final_totals();
    return std::move(outcome_);
  }

 private:
  bool prefills_only(int server) const { return server < prefill_servers_; }
  int servers() const { return static_cast<int>(servers_.size()); }
  int front_servers() const { return prefill_servers_ > 0 ? prefill_servers_ : servers(); }

  double share_done() const {
    const double ended = next_request_ - in_flight_;
    return std::max(ended / static_cast<double>(requests_), now_ / workload_.window_seconds);
  }

  double next_send_seconds() const {
    if (next_request_ == requests_ || in_flight_ >= workload_.concurrency) return kNever;
    return std::max(now_, workload_.arrival_seconds[next_request_]);
  }

  void post(double seconds, Event::Kind kind, int server, Sequence* sequence = nullptr, int rank = 0) {
    events_.push({seconds, kind, serial_++, server, rank, sequence});
  }

  void wake(int server, double seconds) {
    Server& woken = servers_[server];
    if (woken.instance.is_busy() || seconds >= woken.wake_seconds) return;
    woken.wake_seconds = seconds;
    post(seconds, Event::wakes, server);
  }

  int least_loaded(int first, int count) const {
    const auto begin = servers_.begin() + first;
    return static_cast<int>(std::ranges::min_element(begin, begin + count, {}, &Server::load) - servers_.begin());
  }

  Sequence* make_sequence(int request, int output) {
    if (spare_.empty()) spare_.push_back(&sequences_.emplace_back());
    Sequence* made = spare_.back();
    spare_.pop_back();
    *made = {.request = request,
             .prompt = outcome_.input_tokens[request],
             .output = output,
             .blocks = std::move(made->blocks)};
    if (!workload_.prefix_starts.empty()) {
      made->prefix_ids = {workload_.prefix_ids.data() + workload_.prefix_starts[request],
                          workload_.prefix_ids.data() + workload_.prefix_starts[request + 1]};
    }
    return made;
  }

  void warm() {
    Sequence* sequence = make_sequence(0, 1);
    const auto shared = std::ssize(sequence->prefix_ids) * workload_.prefix_unit_tokens;
    for (int server = 0; server < front_servers(); ++server) {
      servers_[server].instance.warm(*sequence, static_cast<int>(std::min<std::ptrdiff_t>(shared, sequence->prompt)));
    }
    spare_.push_back(sequence);
  }

  void retire(int server, int rank, Sequence* sequence) {
    servers_[server].instance.ranks[rank].queues.cache.release(*sequence);
    spare_.push_back(sequence);
  }

  void send(int request) {
    outcome_.sent_seconds[request] = now_;
    const int server = least_loaded(0, front_servers());
    const std::int64_t links = servers_[server].instance.pool().admission.max_links;
    const auto refusal = servers_[server].load >= 3 * links
                             ? Fate::queue_full
                             : admit(pools_, outcome_.input_tokens[request], outcome_.output_tokens[request]);
    outcome_.fates[request] = refusal.value_or(Fate::cut_off);
    if (refusal) return;
    outcome_.peak_in_flight = std::max(outcome_.peak_in_flight, ++in_flight_);
    Sequence* sequence = make_sequence(request, prefills_only(server) ? 1 : outcome_.output_tokens[request]);
    if (servers_[server].load++ < links) {
      link(server, sequence);
    } else {
      servers_[server].unlinked.push_back(sequence);
    }
  }

  void link(int server, Sequence* sequence) {
    Instance& instance = servers_[server].instance;
    if (instance.pool().decodes_alone) {
      instance.expect_transfer(*sequence);
      wake(server, now_);
    } else {
      post(instance.pass_front_end(sequence->prompt, now_), Event::reaches_engine, server, sequence);
    }
  }

  void handle(const Event& event) {
    Server& server = servers_[event.server];
    switch (event.kind) {
      case Event::step_ends:
        end_step(event.server);
        break;
      case Event::transfer_ends: {
        Instance::end_transfer(server.instance.ranks[event.rank], *event.sequence);
        if (server.instance.pool().decodes_alone) break;
        const Held held = held_.extract(event.sequence->request).mapped();
        retire(held.server, held.rank, held.sequence);
        wake(held.server, now_);
        break;
      }
      case Event::reaches_engine:
        server.instance.enqueue(*event.sequence, now_);
        break;
      case Event::wakes:
        if (server.wake_seconds == now_) server.wake_seconds = kNever;
        if (!server.instance.is_busy()) begin_step(event.server);
        return;
    }
    wake(event.server, now_);
  }

  void begin_step(int server) {
    Instance& instance = servers_[server].instance;
    double seconds = instance.begin_step(now_);
    if (!servers_[server].ended.empty()) {
      let_go(server);
      if (seconds == kNever) seconds = instance.begin_step(now_);
    }
    if (prefill_servers_ > 0 || instance.pool().decodes_alone) begin_transfers(server);
    if (seconds == kNever) {
      if (instance.patience_ends() > now_) wake(server, instance.patience_ends());
      return;
    }
    post(now_ + seconds, Event::step_ends, server);
    if (outcome_.series.is_due(now_)) outcome_.series.add(sample());
    if (!log_steps_) return;
    LoggedStep& step = outcome_.steps.emplace_back(LoggedStep{now_, seconds});
    for (const Rank& rank : instance.ranks) {
      for (const auto& [sequence, tokens] : rank.batch.entries) step.entries.emplace_back(sequence->request, tokens);
    }
  }

  void begin_transfers(int server) {
    Instance& instance = servers_[server].instance;
    for (int index = 0; index < std::ssize(instance.ranks); ++index) {
      Rank& rank = instance.ranks[index];
      while (Sequence* sequence = instance.begin_transfer(rank)) {
        const Pool& to = instance.pool();
        const Pool& from = to.decodes_alone ? to : servers_[held_.at(sequence->request).server].instance.pool();
        rank.link_free_seconds = std::max(rank.link_free_seconds, now_) + transfer_seconds(from, to, sequence->prompt);
        post(rank.link_free_seconds, Event::transfer_ends, server, sequence, index);
      }
    }
  }

  void end_step(int server) {
    Server& stepped = servers_[server];
    const std::int64_t streamed = stepped.instance.end_step(now_, outcome_, stepped.ended);
    if (!prefills_only(server)) count_streamed(streamed);
    for (const auto& [sequence, rank] : stepped.ended) {
      --stepped.load;
      if (!stepped.unlinked.empty()) {
        link(server, stepped.unlinked.front());
        stepped.unlinked.pop_front();
      }
      if (prefills_only(server)) continue;
      outcome_.fates[sequence->request] = Fate::completed;
      outcome_.end_seconds[sequence->request] = now_;
      --in_flight_;
    }
    if (!stepped.ended.empty() && !stepped.instance.pool().rules.plans_ahead) let_go(server);
  }

  void let_go(int server) {
    servers_[server].instance.forget_ended();
    for (const auto& [sequence, rank] : servers_[server].ended) {
      if (prefills_only(server)) {
        hand_over({sequence, server, rank});
      } else {
        retire(server, rank, sequence);
      }
    }
    servers_[server].ended.clear();
  }

  void hand_over(const Held& held) {
    const int request = held.sequence->request;
    held_.emplace(request, held);
    const int server = least_loaded(prefill_servers_, servers() - prefill_servers_);
    ++servers_[server].load;
    servers_[server].instance.expect_transfer(*make_sequence(request, outcome_.output_tokens[request]));
    wake(server, now_);
  }

  void count_streamed(std::int64_t tokens) {
    if (std::floor(now_) != this_second_) {
      this_second_ = std::floor(now_);
      streamed_before_this_second_ = streamed_;
    }
    streamed_ += tokens;
    outcome_.peak_tokens_in_a_second =
        std::max(outcome_.peak_tokens_in_a_second, streamed_ - streamed_before_this_second_);
  }

  Sample sample() const {
    Sample taken{.seconds = now_, .output_tokens = streamed_};
    double blocks = 0;
    for (const Server& server : servers_) {
      for (const Rank& rank : server.instance.ranks) {
        taken.running += std::ssize(rank.queues.running);
        taken.cache_use += rank.queues.cache.shape().blocks - rank.queues.cache.free_blocks();
        blocks += rank.queues.cache.shape().blocks;
      }
    }
    taken.waiting = in_flight_ - taken.running;
    taken.cache_use /= blocks;
    return taken;
  }

  const Workload& workload_;
  const std::vector<Pool>& pools_;
  bool log_steps_;
  std::ptrdiff_t requests_;
  Outcome outcome_;

  std::deque<Server> servers_;
  int prefill_servers_ = 0;  // the first so many
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::deque<Sequence> sequences_;
  std::vector<Sequence*> spare_;
  std::unordered_map<int, Held> held_;

  double now_ = 0;
  std::int64_t serial_ = 0;
  int next_request_ = 0;
  int in_flight_ = 0;
  std::int64_t streamed_ = 0;
  std::int64_t streamed_before_this_second_ = 0;
  double this_second_ = 0;
};

}  // namespace

Outcome simulate(const Workload& workload, const std::vector<Pool>& pools, bool log_steps, const Progress& progress) {
  check(workload);
  check(pools);
  return Simulation(workload, pools, log_steps).run(progress);
}

}  // namespace foothill::serving
