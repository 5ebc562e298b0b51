// Attention for a few rows, as in decoding. It is bound by reading the cache, so keys and values are
// widened in registers as they are read, and each read prefetches a little of the next tile.

constexpr Index kDecodeTile = 16;  // keys
constexpr Index kCacheLine = 64;

// The rows of one tile of a cache, for all heads of a task.
struct Tile {
  std::array<const char*, kDecodeTile> starts{};  // of the first head
  // Those of the next tile, key by key and so in the order of memory, which is what the CPU's own
  // prefetcher can follow.
  std::array<const char*, kDecodeTile * kDecodeHeads> next{};
  Index head_bytes = 0;

  void advance(const std::array<Slot, kDecodeTile>& slots, const Strided& cache, Index first_head, Index heads) {
    head_bytes = cache.head * bytes_of(cache.dtype);
    for (Index key = 0; key < kDecodeTile; ++key) {
      starts[key] = next[key * heads];
      const char* start = slots[key].in(cache, first_head);
      for (Index head = 0; head < heads; ++head) next[key * heads + head] = start + head * head_bytes;
    }
  }
};

// One head's rows, and its share of the prefetching.
struct TileRows {
  const Tile& tile;
  Index head;

  const char* operator[](Index key) const { return tile.starts[key] + head * tile.head_bytes; }
  void prefetch(Index key, Index byte) const { __builtin_prefetch(tile.next[head * kDecodeTile + key] + byte, 0, 2); }
};

// Adds kRows queries times kLanes / kRows keys to `dots`, which go by row and then by key.
template <DType kType, int kRows>
[[gnu::always_inline]] inline void dot_keys(const float* queries, Index stride, const TileRows& keys, Index first,
                                            Index size, bool prefetching, Square& dots) {
  constexpr int kKeys = kLanes / kRows;
  std::array<const char*, kKeys> rows;
  for (int key = 0; key < kKeys; ++key) rows[key] = keys[first + key];
  const auto step = [&](Index at, auto read) {
#pragma GCC unroll 16
    for (int key = 0; key < kKeys; ++key) {
      const Floats values = read(rows[key] + at * bytes_of(kType));
#pragma GCC unroll 2
      for (int row = 0; row < kRows; ++row) dots[row * kKeys + key] += values * load(queries + row * stride + at);
    }
  };
  Index at = 0;
  for (; at + kLanes <= size; at += kLanes) {
    if (prefetching && at * bytes_of(kType) % kCacheLine == 0) {
      for (int key = 0; key < kKeys; ++key) keys.prefetch(first + key, at * bytes_of(kType));
    }
    step(at, [&](const char* from) { return load_as<kType>(from); });
  }
  if (at < size) step(at, [&](const char* from) { return load_some<kType>(from, size - at); });
}

// sums = sums * decay + weights @ values, for kRows rows.
template <DType kType, int kRows>
inline void mix_values(const float* weights, const float* decay, const TileRows& values, Index count, Index size,
                       bool prefetching, float* sums, Index stride) {
  const auto mix = [&]<int kParts>(Index at, auto read) {
    std::array<std::array<Floats, kParts>, kRows> parts{};
    for (Index key = 0; key < count; ++key) {
      const char* from = values[key] + at * bytes_of(kType);
      for (Index byte = 0; prefetching && byte < kParts * kLanes * bytes_of(kType); byte += kCacheLine) {
        values.prefetch(key, at * bytes_of(kType) + byte);
      }
#pragma GCC unroll 8
      for (int part = 0; part < kParts; ++part) {
        const Floats value = read(from + part * kLanes * bytes_of(kType));
#pragma GCC unroll 2
        for (int row = 0; row < kRows; ++row) parts[row][part] += value * weights[row * kDecodeTile + key];
      }
    }
#pragma GCC unroll 2
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
      for (int part = 0; part < kParts; ++part) {
        float* to = sums + row * stride + at + part * kLanes;
        store(to, load(to) * decay[row] + parts[row][part]);
      }
    }
  };
  constexpr int kWide = 8 / kRows;  // eight independent sums hide the latency of an add
  Index at = 0;
  for (; at + kWide * kLanes <= size; at += kWide * kLanes) {
    mix.template operator()<kWide>(at, [&](const char* from) { return load_as<kType>(from); });
  }
  for (; at < size; at += kLanes)
    mix.template operator()<1>(at, [&](const char* from) { return load_some<kType>(from, size - at); });
}

// Turns a row's scores into weights, and returns what that does to its earlier sums.
inline float soften_row(float* scores, float& row_max, float* lane_sums) {
  Floats tops = splat(row_max);
  for (Index at = 0; at < kDecodeTile; at += kLanes) tops = larger(load(scores + at), tops);
  const float top = largest(tops);
  const Floats shift = pivot(splat(top));
  const float decay = top == row_max ? 1 : exp(row_max - shift)[0];
  Floats total = load(lane_sums) * decay;
  for (Index at = 0; at < kDecodeTile; at += kLanes) {
    const Floats weights = exp(load(scores + at) - shift);
    store(scores + at, weights);
    total += weights;
  }
  store(lane_sums, total);
  row_max = top;
  return decay;
}

template <DType kType>
class Decoder {
 public:
  Decoder(const Attention& problem, const Task& task)
      : p_(problem),
        task_(task),
        sequence_(problem.sequences[task.sequence]),
        rest_start_(round_up(problem.key_size, kLanes)),
        query_stride_(padded(rest_start_ + problem.rest_size)),
        sum_stride_(padded(problem.value_size)) {
    const Index rows = task.key_heads * task.rows;
    std::tie(queries_, sums_, row_max_, lane_sums_) =
        std::tuple_cat(scratch<4>({rows * query_stride_, rows * sum_stride_, rows, rows * kLanes}));
    std::fill_n(sums_, rows * sum_stride_, 0.F);
    std::fill_n(row_max_, rows, -kInfinity);
    std::fill_n(lane_sums_, rows * kLanes, 0.F);
    for (Index row = 0; row < rows; ++row) {
      float* to = queries_ + row * query_stride_;
      load_row(query_row(p_, p_.query, task.sequence, head(row), query(row)), kType, p_.key_size, to);
      if (p_.rest_size > 0)
        load_row(query_row(p_, p_.query_rest, task.sequence, head(row), query(row)), kType, p_.rest_size,
                 to + rest_start_);
    }
  }

  void run() {
    const Index end = sequence_.end(sequence_.queries - 1);
    const auto locate = [&](Index first) {
      std::array<Slot, kDecodeTile> slots;
      for (Index at = 0; at < kDecodeTile; ++at) slots[at] = slot_of(p_, task_.sequence, std::min(first + at, end - 1));
      keys_.advance(slots, p_.key, task_.first_head / task_.group, task_.key_heads);
      values_.advance(slots, p_.value, task_.first_head / task_.group, task_.key_heads);
      if (p_.rest_size > 0) rests_.advance(slots, p_.key_rest, task_.first_head / task_.group, task_.key_heads);
    };
    first_ = sequence_.begin(0);
    if (first_ < end) locate(first_);
    for (; first_ < end; first_ += kDecodeTile) {
      locate(first_ + kDecodeTile);
      count_ = std::min(kDecodeTile, end - first_);
      adjusting_ =
          p_.mask || p_.bias || first_ < sequence_.begin(sequence_.queries - 1) || first_ + count_ > sequence_.end(0);
      for (Index part = 0; part < task_.key_heads; ++part) {
        Index row = 0;
        for (; row + 2 <= task_.rows; row += 2) attend<2>(part, row);
        if (row < task_.rows) attend<1>(part, row);
      }
    }
    for (Index row = 0; row < task_.key_heads * task_.rows; ++row) {
      finish_row(p_, task_.sequence, head(row), query(row), sums_ + row * sum_stride_, row_max_[row],
                 sum(load(lane_sums_ + row * kLanes)));
    }
  }

 private:
  Index head(Index row) const { return task_.head(row % task_.rows) + row / task_.rows * task_.group; }
  Index query(Index row) const { return task_.query(row % task_.rows); }

  template <int kRows>
  [[gnu::flatten]] void attend(Index part, Index row_in_part) {
    constexpr int kKeys = kLanes / kRows;
    const Index row = part * task_.rows + row_in_part;
    const float* queries = queries_ + row * query_stride_;
    // The first rows fetch keys and the last values, which spreads the requests out.
    const bool first_rows = row_in_part == 0;
    const bool last_rows = row_in_part + kRows == task_.rows;

    std::array<float, kRows * kDecodeTile> scores;
    for (Index at = 0; at < kDecodeTile; at += kKeys) {
      Square dots{};
      dot_keys<kType, kRows>(queries, query_stride_, {keys_, part}, at, p_.key_size, first_rows, dots);
      if (p_.rest_size > 0) {
        dot_keys<kType, kRows>(queries + rest_start_, query_stride_, {rests_, part}, at, p_.rest_size, first_rows,
                               dots);
      }
      const Floats found = sums_of(dots) * p_.scale;
      for (int each = 0; each < kRows; ++each) {
        std::memcpy(&scores[each * kDecodeTile + at], reinterpret_cast<const float*>(&found) + each * kKeys,
                    kKeys * sizeof(float));
      }
    }
    std::array<float, kRows> decay;
    for (int each = 0; each < kRows; ++each) {
      float* own = &scores[each * kDecodeTile];
      const auto described = [&] {
        return ScoreRow{task_.sequence, head(row + each), query(row + each), first_, count_, own, 1};
      };
      std::fill(own + count_, own + kDecodeTile, -kInfinity);
      if (adjusting_) adjust(p_, described());
      decay[each] = soften_row(own, row_max_[row + each], lane_sums_ + (row + each) * kLanes);
      if (p_.kept) drop_out(p_, described());
    }
    mix_values<kType, kRows>(scores.data(), decay.data(), {values_, part}, count_, p_.value_size, last_rows,
                             sums_ + row * sum_stride_, sum_stride_);
  }

  const Attention& p_;
  const Task& task_;
  const Sequence& sequence_;
  Index rest_start_;  // within a query
  Index query_stride_;
  Index sum_stride_;
  float *queries_{}, *sums_{}, *row_max_{}, *lane_sums_{};
  // Of the current tile.
  Tile keys_, values_, rests_;
  Index first_ = 0;
  Index count_ = 0;
  bool adjusting_ = false;
};

inline void decode(const Attention& problem, const Task& task) {
  with_dtype(problem.query.dtype, [&]<DType kType>() { Decoder<kType>(problem, task).run(); });
}
