#include <pybind11/stl.h>

#include <algorithm>

#include "binding/bindings.h"
#include "llm/deployment.h"

namespace py = pybind11;

namespace foothill {
namespace {

void bind_architecture(py::module_& module) {
  py::enum_<Mixer::Form>(module, "Form")
      .value("softmax", Mixer::Form::softmax)
      .value("latent", Mixer::Form::latent)
      .value("pooled", Mixer::Form::pooled)
      .value("linear", Mixer::Form::linear);
  py::enum_<Mixer::Norms>(module, "Norms")
      .value("none", Mixer::Norms::none)
      .value("by_head", Mixer::Norms::by_head)
      .value("across_heads", Mixer::Norms::across_heads);
  py::enum_<Sampling>(module, "Sampling")
      .value("greedy", Sampling::greedy)
      .value("random", Sampling::random)
      .value("filtered", Sampling::filtered);
  py::class_<Mixer>(module, "Mixer")
      .def(py::init<>())
      .def_readwrite("norms", &Mixer::norms)
      .def_readwrite("form", &Mixer::form)
      .def_readwrite("heads", &Mixer::heads)
      .def_readwrite("key_heads", &Mixer::key_heads)
      .def_readwrite("key_size", &Mixer::key_size)
      .def_readwrite("value_size", &Mixer::value_size)
      .def_readwrite("window", &Mixer::window)
      .def_readwrite("causal", &Mixer::causal)
      .def_readwrite("output_gate", &Mixer::output_gate)
      .def_readwrite("values_are_keys", &Mixer::values_are_keys)
      .def_readwrite("query_rank", &Mixer::query_rank)
      .def_readwrite("latent_rank", &Mixer::latent_rank)
      .def_readwrite("rotary_size", &Mixer::rotary_size)
      .def_readwrite("output_groups", &Mixer::output_groups)
      .def_readwrite("output_rank", &Mixer::output_rank)
      .def_readwrite("stride", &Mixer::stride)
      .def_readwrite("index_heads", &Mixer::index_heads)
      .def_readwrite("index_size", &Mixer::index_size)
      .def_readwrite("index_top", &Mixer::index_top)
      .def_readwrite("decay_rank", &Mixer::decay_rank)
      .def_property_readonly("overlap", &Mixer::overlap)
      .def_readwrite("convolution_width", &Mixer::convolution_width);
  py::class_<Mlp>(module, "Mlp")
      .def(py::init<>())
      .def_readwrite("size", &Mlp::size)
      .def_readwrite("gated", &Mlp::gated)
      .def_readwrite("experts", &Mlp::experts)
      .def_readwrite("top_k", &Mlp::top_k)
      .def_readwrite("expert_rank", &Mlp::expert_rank)
      .def_readwrite("expert_size", &Mlp::expert_size);
  py::class_<Layers>(module, "Layers")
      .def(py::init<>())
      .def_readwrite("count", &Layers::count)
      .def_readwrite("mixer", &Layers::mixer)
      .def_readwrite("mlp", &Layers::mlp)
      .def_readwrite("norms", &Layers::norms)
      .def_readwrite("small_parameters", &Layers::small_parameters);
  py::class_<Architecture>(module, "Architecture")
      .def(py::init<>())
      .def_readwrite("hidden", &Architecture::hidden)
      .def_readwrite("vocabulary", &Architecture::vocabulary)
      .def_readwrite("max_positions", &Architecture::max_positions)
      .def_readwrite("tied_embeddings", &Architecture::tied_embeddings)
      .def_readwrite("small_parameters", &Architecture::small_parameters)
      .def_readwrite("generates", &Architecture::generates)
      .def_readwrite("draft_layers", &Architecture::draft_layers)
      .def_readwrite("streams", &Architecture::streams)
      .def_readwrite("stack", &Architecture::stack)
      .def_readwrite("draft", &Architecture::draft)
      .def_readwrite("towers", &Architecture::towers)
      .def_property_readonly("layers", &Architecture::layers)
      .def_property_readonly("moe_layers", &Architecture::moe_layers)
      .def_property_readonly("heads", &Architecture::heads)
      .def_property_readonly("experts", &Architecture::experts)
      .def_property_readonly("parameters", &Architecture::parameters)
      .def_property_readonly("active_parameters", &Architecture::active_parameters);
  py::class_<Precision>(module, "Precision")
      .def(py::init([](int bits, double bytes, std::string_view arithmetic) {
        return Precision{bits, bytes, dtype_named(arithmetic)};
      }))
      .def_readonly("bits", &Precision::bits)
      .def_readonly("bytes", &Precision::bytes)
      .def_property_readonly("arithmetic", [](const Precision& self) { return name(self.arithmetic); });
  py::class_<PartTp>(module, "PartTp")
      .def_readwrite("embedding", &PartTp::embedding)
      .def_readwrite("o_proj", &PartTp::o_proj)
      .def_readwrite("mlp", &PartTp::mlp)
      .def_readwrite("shared_experts", &PartTp::shared_experts)
      .def_readwrite("experts", &PartTp::experts)
      .def_readwrite("head", &PartTp::head)
      .def_readwrite("vision", &PartTp::vision);
  py::class_<Layout>(module, "Layout")
      .def(py::init<>())
      .def_readwrite("tp", &Layout::tp)
      .def_readwrite("dp", &Layout::dp)
      .def_readwrite("ep", &Layout::ep)
      .def_readwrite("pp", &Layout::pp)
      .def_readwrite("part_tp", &Layout::part_tp)
      .def_readwrite("redundant_experts", &Layout::redundant_experts)
      .def_readwrite("dcp", &Layout::dcp)
      .def_readwrite("pcp", &Layout::pcp)
      .def_readwrite("most_dispatched_tokens", &Layout::most_dispatched_tokens)
      .def_readwrite("sampling", &Layout::sampling)
      .def_readwrite("drafts", &Layout::drafts)
      .def_readwrite("towers", &Layout::towers)
      .def_readwrite("attention", &Layout::attention)
      .def_readwrite("linear_attention", &Layout::linear_attention)
      .def_readwrite("mlp", &Layout::mlp)
      .def_readwrite("shared_experts", &Layout::shared_experts)
      .def_readwrite("experts", &Layout::experts)
      .def_readwrite("head", &Layout::head)
      .def_readwrite("index_cache_bits", &Layout::index_cache_bits)
      .def_readwrite("cache_bits", &Layout::cache_bits)
      .def_property_readonly("cache_spread", &Layout::cache_spread)
      .def_property_readonly("devices", &Layout::devices);
  module.def("misfit", misfit);
}

// For people: a product's rows, depth and columns; attention's sequences, heads, queries and keys; and so on.
std::vector<double> sizes_of(const Work& work) {
  if (is_product(work.kind)) return {work.product.count, work.product.rows, work.product.depth, work.product.columns};
  if (is_attention(work.kind))
    return {work.scores.sequences, work.scores.heads, work.scores.queries, work.scores.visible_keys};
  if (work.kind == Kind::collective) return {static_cast<double>(work.traffic.ranks), work.traffic.bytes};
  return {work.sweep.rows, work.elements / std::max(1.0, work.sweep.rows)};
}

}  // namespace

void bind_llm(py::module_& module) {
  bind_architecture(module);
  py::class_<Span>(module, "Span")
      .def(py::init<Count, Count, double>(), py::arg("sequences") = 1, py::arg("new_tokens") = 1,
           py::arg("cached_tokens") = 0)
      .def_readonly("sequences", &Span::sequences)
      .def_readonly("new_tokens", &Span::new_tokens)
      .def_readonly("cached_tokens", &Span::cached_tokens);
  py::class_<PricedWork>(module, "PricedWork")
      .def_property_readonly("part", [](const PricedWork& self) { return name(self.part); })
      .def_property_readonly("kind", [](const PricedWork& self) { return name(self.work.kind); })
      .def_property_readonly("op", [](const PricedWork& self) { return self.work.op; })
      .def_property_readonly("collective", [](const PricedWork& self) { return self.work.traffic.collective; })
      .def_property_readonly("weight_bits", [](const PricedWork& self) { return self.work.product.weight_bits; })
      .def_property_readonly("sizes", [](const PricedWork& self) { return sizes_of(self.work); })
      .def_property_readonly("cube_flops", [](const PricedWork& self) { return self.work.cube_flops; })
      .def_property_readonly("price", [](const PricedWork& self) { return self.price; })
      .def_readonly("times", &PricedWork::times);
  py::class_<LayerCache>(module, "LayerCache")
      .def_readonly("layers", &LayerCache::layers)
      .def_readonly("bytes_per_token", &LayerCache::bytes_per_token)
      .def_readonly("window", &LayerCache::window)
      .def_readonly("state_bytes", &LayerCache::state_bytes);
  using Spans = std::vector<Span>;
  py::class_<Deployment>(module, "Deployment")
      .def(py::init<Architecture, Layout, CostModel>())
      .def("step_kernels",
           [](const Deployment& self, const Spans& spans, Count sampled) { return self.step_kernels(spans, sampled); })
      .def("draft_kernels", &Deployment::draft_kernels)
      .def("step_seconds",
           [](const Deployment& self, const Spans& spans, Count sampled) { return self.step_seconds(spans, sampled); })
      .def("token_seconds", &Deployment::token_seconds)
      .def("head_seconds", &Deployment::head_seconds)
      .def("attention_seconds", &Deployment::attention_seconds)
      .def("draft_seconds", &Deployment::draft_seconds)
      .def("transfer_seconds", &Deployment::transfer_seconds)
      .def("launches_per_step", &Deployment::launches_per_step)
      .def("weight_bytes", &Deployment::weight_bytes)
      .def("caches", &Deployment::caches)
      .def("kv_bytes_per_token", &Deployment::kv_bytes_per_token)
      .def("kv_bytes", &Deployment::kv_bytes)
      .def("activation_bytes", &Deployment::activation_bytes)
      .def("tower", &Deployment::tower)
      .def_property_readonly("architecture", &Deployment::architecture)
      .def_property_readonly("layout", &Deployment::layout)
      .def_property_readonly("chip", &Deployment::chip);
}

}  // namespace foothill
