#include "cost/analytic.h"

#include <algorithm>

#include "cost/doubts.h"
#include "cost/fitted.h"
#include "cost/links.h"
#include "ops/layers.h"

namespace foothill {
namespace {

double vector_peak(DType dtype, const Chip& chip) { return chip.vector_fp16_ops / (item_bytes(dtype) > 2 ? 2 : 1); }

double flat_startup(const Work& work, const Chip& chip) {
  return work.cube_flops > 0 ? chip.cube_startup_seconds : chip.vector_startup_seconds;
}

// A roofline with the chip's own constant efficiencies.
Price flat(const Work& work, const Chip& chip) {
  Price price{.startup = flat_startup(work, chip)};
  price.cube = work.cube_flops / (chip.cube_flops(work.dtype) * chip.compute_efficiency);
  price.vector = work.vector_ops / (vector_peak(work.dtype, chip) * chip.compute_efficiency);
  price.memory = work.memory_bytes / (chip.memory_bytes_per_second * chip.memory_efficiency);
  price.seconds = price.startup + std::max(price.cube + price.vector, price.memory);
  return price;
}

Price kernel(const Work& work, const Chip& chip, const Constants& constants) {
  Price price = chip.flat ? flat(work, chip) : Fitted(work, chip, constants).price();
  if (work.host_bytes == 0 && work.traffic.ranks == 0) return price;

  const double busy = price.seconds - price.startup;
  const Exchange exchange = exchange_of(work.traffic, chip, constants);
  if (work.kind == Kind::collective) price.startup = exchange.startup;
  price.link = work.host_bytes / chip.host_bytes_per_second + exchange.seconds;
  // The links' measured rates have the memory's part in them.
  price.seconds =
      price.startup + (work.kind == Kind::collective && !chip.flat ? price.link : std::max(busy, price.link));
  return price;
}

}  // namespace

Price analytic(const Work& work, const Chip& chip, const Constants& constants) {
  Price total;
  if (work.cycles > 0) {
    total.seconds = work.cycles / chip.clock_hz;
    total.set_doubt({});
    return total;
  }
  if (work.schedule.seconds > 0) {
    total = {.seconds = work.schedule.seconds, .corrected = work.schedule.is_calibrated ? work.schedule.seconds : 0};
    if (work.schedule.moved_bytes > 0) {
      const Price moving = kernel({.elements = work.elements, .memory_bytes = work.memory_bytes}, chip, constants);
      total.seconds = std::max(total.seconds, moving.seconds);
    }
    total.set_doubt(kUnbacked);
    return total;
  }
  if (work.on_ai_cpu) {
    total = {.startup = chip.generation->ai_cpu_startup_seconds,
             .vector = work.elements * constants.ai_cpu_element_ns * 1e-9};
    total.seconds = total.startup + total.vector;
    total.set_doubt(doubt_of({.kind = Kind::ordering}, chip));  // those that were measured there
    return total;
  }
  if (is_layer(work.kind)) {
    for (const Work& part : kernels_of(work)) total.add(kernel(part, chip, constants));
    if (!chip.flat && work.kind == Kind::expert_mlp) total.call = constants.expert_call_us * 1e-6;
  } else {
    total = kernel(work, chip, constants);
  }
  if (!work.has_call) total.call = 0;
  total.set_doubt(doubt_of(work, chip));
  return total;
}

}  // namespace foothill
