#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "serving/kv_cache.h"
#include "serving/outcome.h"
#include "serving/price_table.h"
#include "serving/scheduler.h"
#include "serving/step_time.h"

namespace foothill::serving {

// What a server does with lengths beyond its limits, and with too many requests.
struct Admission {
  int max_input_tokens = kUnlimited;
  int max_output_tokens = kUnlimited;
  bool truncates_input = false;
  bool truncates_output = false;  // to fit Rules::max_sequence_tokens; otherwise the request is refused
  int max_links = kUnlimited;     // served at once; twice as many wait, and the rest are refused
};

// Identical instances of an engine behind one router.
struct Pool {
  int instances = 1;
  int ranks = 1;           // of an instance; they step together
  int waiting_weight = 1;  // a request goes to the rank with the fewest, and one that waits counts so many times
  Rules rules;
  CacheShape cache;  // of a rank
  Admission admission;
  Overheads overheads;
  std::shared_ptr<PriceTable> prices;
  std::vector<double> acceptance;    // entry i: the chance that a step keeps more than i drafts
  double transfer_share = 1;         // of a prompt's transfer from this pool, that does not hide behind its prefill
  bool decodes_alone = false;        // as the second of two pools, where the first has every prompt ready at once
  bool joins = false;                // it has the role of the pool before it, and stands behind the same router
  double link_bytes_per_second = 0;  // at which a card sends or takes a cache; 0 for the chip's network
};

// Where the pools that decode start. Any before them only compute prompts.
std::size_t first_decoding(const std::vector<Pool>& pools);

// Of a prompt's cache. The slower of the links that are given decides.
double transfer_seconds(const Pool& from, const Pool& to, int tokens);

// Throws std::invalid_argument unless these are pools of one or two roles that can serve something.
void check(const std::vector<Pool>& pools);

// Cuts a request's lengths to what the pools will serve, or says why they refuse it.
std::optional<Fate> admit(const std::vector<Pool>& pools, int& input_tokens, int& output_tokens);

}  // namespace foothill::serving
