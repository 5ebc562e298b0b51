#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

namespace foothill {

// One entry of the batch. Where sequences are packed, tensors have a batch stride of 0 and each
// sequence has its own first rows.
struct Sequence {
  std::int64_t first_query = 0;
  std::int64_t queries = 0;
  std::int64_t first_key = 0;
  std::int64_t keys = 0;
  // Query i sees the keys from i + lowest to i + highest. Causal attention has highest = 0.
  std::int64_t lowest = 0;
  std::int64_t highest = 0;

  // The keys that a query sees, as [begin, end).
  std::int64_t begin(std::int64_t query) const { return std::clamp<std::int64_t>(query + lowest, 0, keys); }
  std::int64_t end(std::int64_t query) const {
    return std::clamp<std::int64_t>(query + highest + 1, begin(query), keys);
  }
};

struct Heads {
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  std::int64_t key_size = 0;
  std::int64_t value_size = 0;
};

// What a launch's work is where its shapes do not tell, as with true lengths and group sizes. All are sums.
struct Measures {
  struct OfAttention {
    double sequences = 0;
    double heads = 0;
    double key_heads = 0;
    double query_rows = 0;
    double pairs = 0;  // of a query and a key that it sees
    double key_products = 0;
    double value_products = 0;
  };
  struct OfProducts {
    double count = 0;
    double multiply_adds = 0;
    double weights = 0;
    double columns = 0;
  };
  // Of a kernel that brings its own.
  struct OfSchedule {
    double seconds = 0;
    double cube_flops = 0;
    double vector_ops = 0;
    bool is_calibrated = false;
    bool follows_values = false;  // and not only shapes
    // Of a Triton kernel, whose seconds are those of its cores, however much memory they share.
    double moved_bytes = 0;
    double seconds_in_one_wave = 0;
    double seconds_without_scalar_code = 0;
  };

  // `selected_pairs` is for attention that skips some of the pairs within its bands.
  void add_attention(std::span<const Sequence> sequences, const Heads& heads,
                     std::optional<double> selected_pairs = std::nullopt);
  // `count` products of [rows, depth] by [depth, columns].
  void add_products(double count, double rows, double depth, double columns);

  OfAttention attention;
  OfProducts products;
  OfSchedule schedule;
  double other_cube_flops = 0;
};

}  // namespace foothill
