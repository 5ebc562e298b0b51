#include "backend/host/simd_attention.h"

#include <deque>

#include "backend/runtime/contents.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

using at::Tensor;

// A tensor that decides how much work there is, and so is read even without values.
Tensor steering(const Tensor& tensor) { return skips({}) ? readable(tensor) : tensor; }

// The pairs of a query and a key that are within the band and in a selected block, over all heads.
double selected_pairs(const Attention& p) {
  std::int64_t pairs = 0;
  std::vector<std::int64_t> before;  // for each block of keys, how many keys before it are selected
  for (std::int64_t index = 0; index < std::ssize(p.sequences) * p.heads; ++index) {
    const Sequence& sequence = p.sequences[index / p.heads];
    const std::int64_t width = p.selection_columns;
    const auto up_to = [&](std::int64_t key) {
      const std::int64_t block = key / width;
      return before[block] + (key % width > 0 && before[block + 1] > before[block] ? key % width : 0);
    };
    const auto seen_by = [&](std::int64_t query) { return up_to(sequence.end(query)) - up_to(sequence.begin(query)); };
    for (std::int64_t first = 0; first < sequence.queries; first += p.selection_rows) {
      const auto* selected = static_cast<const std::uint8_t*>(p.selection.data) +
                             p.selection.offset(index / p.heads, index % p.heads, first / p.selection_rows);
      before.assign(1, 0);
      for (std::int64_t block = 0; block * width < sequence.keys; ++block)
        before.push_back(before.back() + (selected[block * p.selection.column] != 0 ? width : 0));
      const std::int64_t last = std::min(first + p.selection_rows, sequence.queries) - 1;
      if (sequence.begin(first) == sequence.begin(last) && sequence.end(first) == sequence.end(last)) {
        pairs += (last - first + 1) * seen_by(first);
      } else {
        for (std::int64_t query = first; query <= last; ++query) pairs += seen_by(query);
      }
    }
  }
  return static_cast<double>(pairs);
}

// A checked problem, and the copies that it points into.
class Problem {
 public:
  explicit Problem(const AttentionCall& call) : call_(call), count_(std::ssize(call.sequences)) {
    for (const Tensor* tensor : {&call.query, &call.key, &call.value}) {
      TORCH_CHECK(tensor->dim() == 4 && tensor->dtype() == call.query.dtype(),
                  "attention needs a query, key and value of one dtype");
    }
    p.heads = call.query.size(1);
    p.key_heads = call.key.size(1);
    p.key_size = call.query.size(3);
    p.value_size = call.value.size(3);
    TORCH_CHECK(p.key_heads > 0 && p.heads % p.key_heads == 0, "the ", p.heads, " query heads are no multiple of the ",
                p.key_heads, " key heads");
    TORCH_CHECK(p.key_size > 0 && p.value_size > 0, "the head size must not be 0");
    p.sequences = call.sequences;
    check_lengths();

    p.query = like_query(keep(call.query), p.key_size, "query");
    p.key = like_key(keep(call.key), p.key_size, "key");
    p.value = like_key(keep(call.value), p.value_size, "value");
    p.output = like_query(call.output, p.value_size, "output");
    TORCH_CHECK(call.row_max.scalar_type() == at::kFloat && call.row_sum.scalar_type() == at::kFloat,
                "the softmax statistics must be float32");
    p.row_max = like_query(call.row_max.unsqueeze(3), 1, "softmax maximum");
    p.row_sum = like_query(call.row_sum.unsqueeze(3), 1, "softmax sum");
    TORCH_CHECK(call.query_rest.has_value() == call.key_rest.has_value(), "query_rope and key_rope go together");
    if (call.query_rest && call.query_rest->size(-1) > 0) {
      TORCH_CHECK(call.query_rest->dtype() == call.query.dtype() && call.key_rest->dtype() == call.query.dtype(),
                  "query_rope and key_rope must have the query's dtype");
      p.rest_size = call.query_rest->size(-1);
      p.query_rest = like_query(keep(*call.query_rest), p.rest_size, "query_rope");
      p.key_rest = like_key(keep(*call.key_rest), p.rest_size, "key_rope");
    }

    p.scale = static_cast<float>(call.scale);
    p.mask = bytes(call.mask, queries_, keys_, "mask");
    p.mask_hides = call.mask_hides;
    if (call.bias)
      p.bias = plane(call.bias->size(-1) == 1 ? *call.bias : keep(*call.bias), float_type(*call.bias), queries_, keys_,
                     "bias");
    p.bias_scale = static_cast<float>(call.bias_scale);
    p.kept = bytes(call.kept, queries_, keys_, "dropout mask");
    p.kept_scale = static_cast<float>(call.kept_scale);
    p.selection_rows = call.selection_rows;
    p.selection_columns = call.selection_columns;
    TORCH_CHECK(p.selection_rows > 0 && p.selection_columns > 0, "selected blocks must not be empty");
    const MaybeTensor selection =
        call.selection ? MaybeTensor(kept_.emplace_back(steering(*call.selection))) : std::nullopt;
    p.selection = bytes(selection, (queries_ - 1) / p.selection_rows + 1, (keys_ - 1) / p.selection_columns + 1,
                        "block selection");
  }

  Strided like_query(const Tensor& tensor, std::int64_t size, const char* name) const {
    return like(call_.query, tensor, size, name);
  }
  Strided like_key(const Tensor& tensor, std::int64_t size, const char* name) const {
    return like(call_.key, tensor, size, name);
  }
  const Tensor& keep(const Tensor& tensor) { return kept_.emplace_back(with_unit_stride(tensor)); }

  Strided plane(const Tensor& tensor, DType dtype, std::int64_t rows, std::int64_t columns, const char* name) const {
    const std::array<std::int64_t, 4> needed{count_, p.heads, rows, columns};
    bool fits = tensor.dim() == 4;
    for (int dim = 0; fits && dim < 4; ++dim) {
      fits = tensor.size(dim) == 1 || tensor.size(dim) == needed[dim] || (dim >= 2 && tensor.size(dim) > needed[dim]);
    }
    TORCH_CHECK(fits, "the ", name, " of shape ", tensor.sizes(),
                " does not broadcast to [batch, heads, queries, keys] = ", at::IntArrayRef(needed));
    return strided(tensor, dtype);
  }

  // Tells the launch how many pairs there are, and which rows of a cache are read.
  void describe() const {
    Launch* launch = kernel_launch();
    if (launch == nullptr) return;
    launch->measures.add_attention(call_.sequences, {p.heads, p.key_heads, p.key_size + p.rest_size, p.value_size},
                                   p.selection ? std::optional(selected_pairs(p)) : std::nullopt);

    const bool padded =
        count_ == call_.key.size(0) && std::any_of(call_.sequences.begin(), call_.sequences.end(),
                                                   [&](const Sequence& s) { return s.keys < call_.key.size(2); });
    if ((p.block_table == nullptr && !padded) || call_.key.numel() == 0) return;
    std::vector<std::int64_t> rows;
    std::array<std::int64_t, 2> strides{-1, -1};  // for which those hold
    for (const MaybeTensor& cache : {MaybeTensor(call_.key), MaybeTensor(call_.value), call_.key_rest}) {
      if (!cache) continue;
      if (const std::array own{cache->stride(0), cache->stride(2)}; std::exchange(strides, own) != own)
        rows = rows_read(own[0], own[1]);
      touches_only(cache->select(2, 0).select(0, 0), rows);
    }
  }

  Attention p;

 private:
  // Where each key is, in elements.
  std::vector<std::int64_t> rows_read(std::int64_t batch_stride, std::int64_t row_stride) const {
    std::vector<std::int64_t> rows;
    rows.reserve(count_ * keys_);
    const auto add = [&](std::int64_t batch, std::int64_t first, std::int64_t count) {
      for (std::int64_t row = first; row < first + count; ++row)
        rows.push_back(batch * batch_stride + row * row_stride);
    };
    for (std::int64_t index = 0; index < count_; ++index) {
      const Sequence& s = call_.sequences[index];
      if (p.block_table == nullptr) add(index, s.first_key, s.keys);
      for (std::int64_t block = 0; p.block_table != nullptr && block * p.block_size < s.keys; ++block)
        add(p.block_table[index * p.table_stride + block], 0, std::min(p.block_size, s.keys - block * p.block_size));
    }
    return rows;
  }

  static Strided strided(const Tensor& tensor, DType dtype) {
    const auto stride = [&](int dim) { return tensor.size(dim) == 1 ? 0 : tensor.stride(dim); };
    return {tensor.data_ptr(), dtype, stride(0), stride(1), stride(2), stride(3)};
  }

  static Strided like(const Tensor& model, const Tensor& tensor, std::int64_t size, const char* name) {
    const std::array<std::int64_t, 4> shape{model.size(0), model.size(1), model.size(2), size};
    TORCH_CHECK(tensor.sizes() == at::IntArrayRef(shape) && (size == 1 || tensor.numel() == 0 || tensor.stride(3) == 1),
                "the ", name, " must have [batch, heads, sequence, size] = ", at::IntArrayRef(shape), ", but has ",
                tensor.sizes());
    return strided(tensor, float_type(tensor));
  }

  Strided bytes(const MaybeTensor& tensor, std::int64_t rows, std::int64_t columns, const char* name) const {
    if (!tensor) return {};
    TORCH_CHECK(tensor->element_size() == 1, "the ", name, " must be bool, int8 or uint8, but is ",
                tensor->scalar_type());
    return plane(*tensor, DType::uint8, rows, columns, name);
  }

  void check_lengths() {
    const bool paged = call_.block_table.has_value();
    for (const Tensor* tensor : {&call_.query, &call_.key}) {
      TORCH_CHECK(tensor->size(0) == 1 || tensor->size(0) == count_ || (paged && tensor == &call_.key), "there are ",
                  count_, " sequences, but a batch of ", tensor->size(0));
    }
    if (paged) {
      TORCH_CHECK(call_.block_table->dim() == 2 && call_.block_table->size(0) >= count_ &&
                      !call_.block_table->is_floating_point(),
                  "block_table must hold integers, in a row for each of the ", count_, " sequences, but has shape ",
                  call_.block_table->sizes());
      const Tensor numbers = steering(*call_.block_table);
      const NoSkipping plainly;
      const Tensor& table = kept_.emplace_back(numbers.clamp(-1, INT32_MAX).to(at::kInt).contiguous());
      p.block_table = table.const_data_ptr<std::int32_t>();
      p.table_stride = table.size(1);
      p.block_size = call_.key.size(2);
    }
    const std::int64_t room = paged ? p.table_stride * p.block_size : call_.key.size(2);
    for (std::int64_t index = 0; index < count_; ++index) {
      const Sequence& s = call_.sequences[index];
      TORCH_CHECK(s.first_query >= 0 && s.queries >= 0 && s.queries <= call_.query.size(2) - s.first_query, "sequence ",
                  index, " has a query length of ", s.queries, " from row ", s.first_query, ", but the query has ",
                  call_.query.size(2), " rows");
      TORCH_CHECK(s.first_key >= 0 && s.keys >= 0 && s.keys <= room - s.first_key, "sequence ", index,
                  " has a key length of ", s.keys, " from row ", s.first_key, ", but ",
                  paged ? "its row of block_table has room for " : "the key has ", room, " rows");
      for (std::int64_t block = 0; paged && block * p.block_size < s.keys; ++block) {
        const std::int32_t number = p.block_table[index * p.table_stride + block];
        TORCH_CHECK(number >= 0 && number < call_.key.size(0), "block_table[", index, ", ", block, "] is ", number,
                    ", but the cache has ", call_.key.size(0), " blocks");
      }
      queries_ = std::max(queries_, s.queries);
      keys_ = std::max(keys_, s.keys);
    }
  }

  const AttentionCall& call_;
  std::int64_t count_;
  std::int64_t queries_ = 0;  // of the longest sequence
  std::int64_t keys_ = 0;
  std::deque<Tensor> kept_;
};

std::vector<Sequence> sequences_of(at::IntArrayRef numbers) {
  constexpr std::int64_t kFar = std::int64_t{1} << 40;
  TORCH_CHECK(numbers.size() % 6 == 0, "a sequence is six numbers");
  std::vector<Sequence> sequences;
  for (const auto* n = numbers.begin(); n != numbers.end(); n += 6) {
    sequences.push_back({n[0], n[1], n[2], n[3], std::clamp(n[4], -kFar, kFar), std::clamp(n[5], -kFar, kFar)});
  }
  return sequences;
}

// `tensors` are the query, key, value, output, row_max and row_sum. For the backward pass the
// output's gradient follows, then where those of the first three go, and optionally that of the scores.
void attend(at::TensorList tensors, at::IntArrayRef sequences, double scale, const MaybeTensor& mask,
            const MaybeTensor& bias, double bias_scale, const MaybeTensor& kept, double kept_scale,
            const MaybeTensor& block_table, const MaybeTensor& query_rest, const MaybeTensor& key_rest,
            const MaybeTensor& selection, at::IntArrayRef block) {
  const AttentionCall call{
      tensors.at(0), tensors.at(1), tensors.at(2), tensors.at(3), tensors.at(4), tensors.at(5), sequences_of(sequences),
      scale,         mask,          true,          bias,          bias_scale,    kept,          kept_scale,
      block_table,   query_rest,    key_rest,      selection,     block.at(0),   block.at(1)};
  if (tensors.size() == 6) return simd_attention(call);
  simd_attention_backward(call, tensors.at(6), tensors.at(7), tensors.at(8), tensors.at(9),
                          tensors.size() > 10 ? MaybeTensor(tensors[10]) : std::nullopt);
}

}  // namespace

void simd_attention(const AttentionCall& call) {
  const Problem problem(call);
  problem.describe();
  if (skips({call.output, call.row_max, call.row_sum})) return;
  if (problem.p.heads > 0) kernels().attention(problem.p, in_parallel);
}

void simd_attention_backward(const AttentionCall& call, const Tensor& upstream, const Tensor& to_query,
                             const Tensor& to_key, const Tensor& to_value, const MaybeTensor& to_scores) {
  TORCH_CHECK(!call.block_table && !call.query_rest && !call.selection,
              "paged, split and sparse attention have no backward");
  Problem problem(call);
  const Attention& p = problem.p;
  AttentionGradients gradients{problem.like_query(problem.keep(upstream), p.value_size, "output's gradient"),
                               problem.like_query(to_query, p.key_size, "query's gradient"),
                               problem.like_key(to_key, p.key_size, "key's gradient"),
                               problem.like_key(to_value, p.value_size, "value's gradient")};
  if (to_scores) {
    const std::array shape{std::ssize(call.sequences), p.heads, call.query.size(2), call.key.size(2)};
    TORCH_CHECK(to_scores->sizes() == at::IntArrayRef(shape) && to_scores->is_contiguous() &&
                to_scores->scalar_type() == at::kFloat);
    gradients.scores = problem.plane(*to_scores, DType::float32, shape[2], shape[3], "scores' gradient");
  }
  problem.describe();
  if (skips({to_query, to_key, to_value, to_scores.value_or(Tensor())})) return;
  kernels().attention_backward(p, gradients, in_parallel);
}

TORCH_LIBRARY_FRAGMENT(foothill, library) {
  library.def("attention", torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(attend)));
}

}  // namespace foothill
