#pragma once

#include "backend/dispatch/plan.h"

// Results for an operator that picks among values which were skipped.
namespace foothill {

// How many places the operator's last result chooses from, and along which of its own dimensions it
// makes several choices, if it does.
struct Choice {
  std::int64_t places = 0;
  std::optional<std::int64_t> dim;
};

// Nothing, unless the operator picks places in its first argument, as topk and argmax do.
std::optional<Choice> choice_of(const Plan& plan, const torch::jit::Stack& arguments);

// Fills those results that are not large. Every place is chosen equally often, and no row chooses one twice.
// This depends on shapes alone, so that ranks agree, and so does a forward pass that is run again for its gradient.
void invent(const Choice& choice, const torch::jit::Stack& results);

}  // namespace foothill
