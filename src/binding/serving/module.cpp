#include <pybind11/functional.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>

#include "serving/deployment_costs.h"
#include "serving/simulator.h"

namespace py = pybind11;
using namespace foothill::serving;

namespace {

#define FIELD(type, name) def_readwrite(#name, &type::name)

template <typename Item>
using Array = py::array_t<Item, py::array::c_style | py::array::forcecast>;

template <typename Item>
std::vector<Item> to_vector(const Array<Item>& array) {
  return {array.data(), array.data() + array.size()};
}

// A column of the outcome as an array that shares its memory.
template <typename Item, typename Stored = Item>
auto column(std::vector<Stored> Outcome::*member) {
  return [member](const py::object& self) {
    const auto& items = self.cast<const Outcome&>().*member;
    return py::array_t<Item>(std::ssize(items), reinterpret_cast<const Item*>(items.data()), self);
  };
}

// Python gets a turn ten times a second, for Ctrl-C and for `progress`.
Outcome simulate_in_turns(const Workload& workload, const std::vector<Pool>& pools, bool log_steps,
                          const std::optional<Progress>& progress) {
  const py::gil_scoped_release released;
  auto last = std::chrono::steady_clock::now();
  return simulate(workload, pools, log_steps, [&](double share) {
    const auto now = std::chrono::steady_clock::now();
    if (now - last < std::chrono::milliseconds(100)) return;
    last = now;
    const py::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (progress) (*progress)(share);
  });
}

void bind_pool(py::module_& module) {
  py::class_<PriceTable, std::shared_ptr<PriceTable>>(module, "PriceTable")
      .def(py::init([](const foothill::Deployment& deployment) { return PriceTable(costs_of(deployment)); }))
      .def(py::init([](StepCosts::OfCount tokens, StepCosts::OfCount head, StepCosts::OfSpan attention,
                       StepCosts::OfSpan draft, StepCosts::OfCount transfer) {
        return PriceTable(
            {std::move(tokens), std::move(head), std::move(attention), std::move(draft), std::move(transfer)});
      }))
      .def("attention", &PriceTable::attention);
  py::enum_<Fate>(module, "Fate")
      .value("unsent", Fate::unsent)
      .value("cut_off", Fate::cut_off)
      .value("completed", Fate::completed)
      .value("too_long", Fate::too_long)
      .value("exceeds_kv_cache", Fate::exceeds_kv_cache)
      .value("queue_full", Fate::queue_full);
  py::enum_<StagePolicy>(module, "StagePolicy")
      .value("prefill_first", StagePolicy::prefill_first)
      .value("throughput", StagePolicy::throughput)
      .value("least_slack", StagePolicy::least_slack);
  py::class_<Rules>(module, "Rules")
      .def(py::init<>())
      .FIELD(Rules, phased)
      .FIELD(Rules, max_step_tokens)
      .FIELD(Rules, max_running)
      .FIELD(Rules, max_sequence_tokens)
      .FIELD(Rules, draft_tokens)
      .FIELD(Rules, chunked_prefill)
      .FIELD(Rules, max_chunk_tokens)
      .FIELD(Rules, spares_lone_prompts)
      .FIELD(Rules, admits_whole_prompts)
      .FIELD(Rules, plans_ahead)
      .FIELD(Rules, max_prefill_batch)
      .FIELD(Rules, max_decode_batch)
      .FIELD(Rules, round_robin)
      .FIELD(Rules, victims_go_first)
      .FIELD(Rules, headroom_percent)
      .FIELD(Rules, stage_policy)
      .FIELD(Rules, queue_delay_seconds)
      .FIELD(Rules, prefill_seconds_per_request)
      .FIELD(Rules, decode_seconds_per_request)
      .FIELD(Rules, prefill_expected_seconds)
      .FIELD(Rules, decode_expected_seconds)
      .FIELD(Rules, first_token_wait_seconds)
      .FIELD(Rules, max_swaps_per_step)
      .FIELD(Rules, host_blocks);
  py::class_<CacheShape>(module, "CacheShape")
      .def(py::init<>())
      .FIELD(CacheShape, blocks)
      .FIELD(CacheShape, block_tokens)
      .FIELD(CacheShape, bounded_blocks)
      .FIELD(CacheShape, reuses_blanks_first)
      .FIELD(CacheShape, blocks_recomputed)
      .FIELD(CacheShape, prefix_cache);
  py::class_<Admission>(module, "Admission")
      .def(py::init<>())
      .FIELD(Admission, max_input_tokens)
      .FIELD(Admission, max_output_tokens)
      .FIELD(Admission, truncates_input)
      .FIELD(Admission, truncates_output)
      .FIELD(Admission, max_links);
  py::class_<Overheads>(module, "Overheads")
      .def(py::init<>())
      .FIELD(Overheads, eager_seconds)
      .FIELD(Overheads, decode_graph_seconds)
      .FIELD(Overheads, mixed_graph_seconds)
      .FIELD(Overheads, graph_sizes)
      .FIELD(Overheads, step_seconds)
      .FIELD(Overheads, prefill_step_seconds)
      .FIELD(Overheads, sequence_seconds)
      .FIELD(Overheads, intake_seconds)
      .FIELD(Overheads, overlapped)
      .FIELD(Overheads, exposed_share)
      .FIELD(Overheads, added_seconds)
      .FIELD(Overheads, decode_scale)
      .FIELD(Overheads, decode_attention_scale)
      .FIELD(Overheads, prefill_scale)
      .FIELD(Overheads, prefill_attention_scale)
      .FIELD(Overheads, device_gap_seconds)
      .FIELD(Overheads, swap_seconds_per_block)
      .FIELD(Overheads, encoder_seconds)
      .FIELD(Overheads, drafts_at_once)
      .FIELD(Overheads, pads_ranks)
      .FIELD(Overheads, samples)
      .FIELD(Overheads, stages)
      .FIELD(Overheads, request_seconds)
      .FIELD(Overheads, prompt_token_seconds)
      .FIELD(Overheads, delay_seconds);
  py::class_<Pool>(module, "Pool")
      .def(py::init<>())
      .FIELD(Pool, instances)
      .FIELD(Pool, ranks)
      .FIELD(Pool, waiting_weight)
      .FIELD(Pool, rules)
      .FIELD(Pool, cache)
      .FIELD(Pool, admission)
      .FIELD(Pool, overheads)
      .FIELD(Pool, prices)
      .FIELD(Pool, acceptance)
      .FIELD(Pool, transfer_share)
      .FIELD(Pool, joins)
      .FIELD(Pool, link_bytes_per_second)
      .FIELD(Pool, decodes_alone);
}

void bind_outcome(py::module_& module) {
  py::class_<Totals>(module, "Totals")
      .FIELD(Totals, steps)
      .FIELD(Totals, batched_sequences)
      .FIELD(Totals, computed_tokens)
      .FIELD(Totals, cached_tokens)
      .FIELD(Totals, discarded_tokens)
      .FIELD(Totals, wasted_draft_tokens)
      .FIELD(Totals, preemptions)
      .FIELD(Totals, blocks_in_use)
      .FIELD(Totals, peak_cache_use)
      .FIELD(Totals, busy_seconds)
      .FIELD(Totals, device_seconds)
      .FIELD(Totals, host_seconds)
      .FIELD(Totals, prefill_seconds)
      .FIELD(Totals, above_graphs_seconds)
      .FIELD(Totals, front_end_wait_seconds)
      .FIELD(Totals, shortage_seconds);
  py::class_<Sample>(module, "Sample")
      .FIELD(Sample, seconds)
      .FIELD(Sample, waiting)
      .FIELD(Sample, running)
      .FIELD(Sample, cache_use)
      .FIELD(Sample, output_tokens);
  py::class_<LoggedStep>(module, "LoggedStep")
      .FIELD(LoggedStep, start_seconds)
      .FIELD(LoggedStep, seconds)
      .FIELD(LoggedStep, entries);
  py::class_<Outcome>(module, "Outcome")
      .def_property_readonly("fates", column<std::uint8_t>(&Outcome::fates))
      .def_property_readonly("sent_seconds", column<double>(&Outcome::sent_seconds))
      .def_property_readonly("first_token_seconds", column<double>(&Outcome::first_token_seconds))
      .def_property_readonly("end_seconds", column<double>(&Outcome::end_seconds))
      .def_property_readonly("input_tokens", column<int>(&Outcome::input_tokens))
      .def_property_readonly("output_tokens", column<int>(&Outcome::output_tokens))
      .def_property_readonly("gaps",
                             [](const Outcome& outcome) {
                               const auto bins = outcome.gaps.bins();
                               py::array_t<double> table({std::ssize(bins), std::ptrdiff_t{2}});
                               double* cell = table.mutable_data();
                               for (const auto& [seconds, count] : bins) {
                                 *cell++ = seconds;
                                 *cell++ = static_cast<double>(count);
                               }
                               return table;
                             })
      .def_property_readonly("samples", [](const Outcome& outcome) { return outcome.series.samples(); })
      .FIELD(Outcome, pools)
      .FIELD(Outcome, in_flight_seconds)
      .FIELD(Outcome, peak_in_flight)
      .FIELD(Outcome, peak_tokens_in_a_second)
      .FIELD(Outcome, steps);
}

}  // namespace

PYBIND11_MODULE(_serving_core, module) {
  py::module_::import("foothill._core");
  module.attr("UNLIMITED") = kUnlimited;
  module.attr("MOST_TOKENS") = kMostTokens;
  bind_pool(module);
  bind_outcome(module);
  py::class_<Workload>(module, "Workload")
      .def(py::init([](const Array<double>& arrivals, const Array<int>& inputs, const Array<int>& outputs,
                       const Array<std::int64_t>& prefix_ids, const Array<std::int64_t>& prefix_starts) {
        return Workload{to_vector(arrivals), to_vector(inputs), to_vector(outputs), to_vector(prefix_ids),
                        to_vector(prefix_starts)};
      }))
      .FIELD(Workload, prefix_unit_tokens)
      .FIELD(Workload, warm_prefix)
      .FIELD(Workload, concurrency)
      .FIELD(Workload, window_seconds)
      .FIELD(Workload, seed);
  module.def("side_by_side", side_by_side);
  module.def("simulate", &simulate_in_turns, py::arg("workload"), py::arg("pools"), py::arg("log_steps") = false,
             py::arg("progress") = py::none());
}
