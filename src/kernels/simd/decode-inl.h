// Attention for a few rows, as in decoding. It is bound by reading the cache, so keys and values go
// from there straight to registers, while the next tile is prefetched at the pace of the arithmetic.
//
// Up to eight rows go together. Their scores are laid out [key][row], so that one vector holds all of
// the rows for kLanes / kRows keys, and one softmax serves them all.

constexpr Index kDecodeTile = 32;  // keys

// Prefetches the next tile a line at a time, so that it has gone as far as the arithmetic on this one.
// Requests in bursts, or out of the order of memory, get half of the bandwidth. They go to L2, since a
// tile does not fit in L1. Asking for each line twice is a fifth quicker on Zen 4, where memory is the limit.
struct Pace {
  static constexpr Index kLead = 24;  // lines from the one request to the other

  const char* start = nullptr;
  const Index* lines = nullptr;  // in bytes from there, and then kLead zeros
  Index position = 0;            // in lines, with 32 bits of fraction
  Index rate = 0;                // for each multiply-add

  void keep(Index multiply_adds) {
    prefetch_to_l2(start + lines[position >> 32]);
    prefetch_to_l2(start + lines[(position >> 32) + kLead]);
    position += multiply_adds * rate;
  }
};

// The rows of one tile of a cache, for all heads of a task.
class Tile {
 public:
  Tile(const Strided& cache, Index size, const Task& task)
      : cache_(cache), first_head_(task.first_head / task.group), head_bytes_(cache.head * bytes_of(cache.dtype)) {
    if (size == 0) return;
    for (Index head = 0; head < task.key_heads; ++head) {
      for (Index byte = 0; byte < size * bytes_of(cache.dtype); byte += kCacheLine)
        offsets_.push_back(head * head_bytes_ + byte);
    }
    for (Index key = 0; key < kDecodeTile; ++key) lines_.insert(lines_.end(), offsets_.begin(), offsets_.end());
    lines_.resize(lines_.size() + Pace::kLead);
    pace = {nullptr, lines_.data(), 0, (std::ssize(offsets_) << 32) / (task.key_heads * task.rows * size)};
  }

  // The next tile becomes the current one, and these keys the next.
  void advance(const std::array<Slot, kDecodeTile>& slots) {
    starts_ = next_;
    for (Index key = 0; key < kDecodeTile; ++key) {
      next_[key] = slots[key].in(cache_, first_head_);
      // Unless a tile spans two blocks, it has the layout of the one before.
      auto line = lines_.begin() + key * std::ssize(offsets_);
      if (*line == next_[key] - next_[0]) continue;
      for (const Index offset : offsets_) *line++ = next_[key] - next_[0] + offset;
    }
    pace.start = next_[0];
    pace.position = 0;
  }

  // By value, so that the compiler need not read it again after each prefetch.
  struct Head {
    const char* const* starts;
    Index offset;

    const char* row(Index key) const { return starts[key] + offset; }
  };
  Head head(Index index) const { return {starts_.data(), index * head_bytes_}; }

  Pace pace;

 private:
  const Strided& cache_;
  Index first_head_;
  Index head_bytes_;
  std::array<const char*, kDecodeTile> starts_{}, next_{};  // of the first head
  std::vector<Index> offsets_;                              // of one key's lines
  std::vector<Index> lines_;                                // of the next tile
};

// Elements in each word that is read. bf16 comes in pairs even where it must be widened: a shift gives the
// even elements and a mask the odd ones, in half the instructions that keeping their order would take.
template <DType kType>
constexpr int kRead = kType == DType::bfloat16 ? 2 : 1;

// One vector of a row. Past `count` elements it is zero.
template <DType kType>
inline Floats load_packed(const char* from, Index count) {
  if constexpr (kRead<kType> == 1) {
    return load_some<kType>(from, count);
  } else {
    return count >= 2 * kLanes ? load(from) : Floats(load_first_halves(from, count));
  }
}

// The operands of the format that such a vector holds: itself, or its even and its odd elements.
template <typename Format, DType kType>
constexpr int kOperands = kRead<kType> / Format::kPack;

template <typename Format, DType kType>
inline Floats operand_of(Floats words, int which) {
  if constexpr (kOperands<Format, kType> == 1) return words;
  return Floats(which == 0 ? Words(words) << 16U : Words(words) & 0xffff0000U);
}

// The scores of kRows queries with kLanes / kRows keys, each still spread over the lanes of a vector.
template <typename Format, DType kType, int kRows>
[[gnu::always_inline]] inline void dot_keys(const float* queries, Tile& keys, Index first, Index head, Index size,
                                            Square& dots) {
  constexpr int kKeys = kLanes / kRows;
  constexpr int kEach = kOperands<Format, kType>;
  constexpr Index kStep = kRead<kType> * kLanes;
  constexpr int kKeysInLine = std::clamp<int>(kCacheLine / (kStep * bytes_of(kType)), 1, kKeys);
  const Tile::Head rows = keys.head(head);
  Pace pace = keys.pace;
  const auto step = [&](Index at, Index count) {
#pragma GCC unroll 32
    for (int index = 0; index < kKeys * kEach; ++index) {
      // In the order that leaves fewer vectors waiting in registers.
      const int key = kKeys >= kRows ? index / kEach : index % kKeys;
      const int which = kKeys >= kRows ? index % kEach : index / kKeys;
      if (which == 0 && key % kKeysInLine == 0) pace.keep(kKeysInLine * kRows * count);
      const Floats words = load_packed<kType>(rows.row(first + key) + at * bytes_of(kType), count);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        Floats& dot = dots[key * kRows + row];
        dot = Format::dot(dot, operand_of<Format, kType>(words, which), load(queries + (which * kRows + row) * kLanes));
      }
    }
    queries += kEach * kRows * kLanes;
  };
  Index at = 0;
  for (; at + kStep <= size; at += kStep) step(at, kStep);
  if (at < size) step(at, size - at);
  keys.pace = pace;
}

// Pairs the bf16s of two rows, as one instruction can: within each 16 bytes, the first or the last four.
template <int kHalf, int... kAt>
inline Floats interleave(Floats a, Floats b, std::integer_sequence<int, kAt...> /*elements*/) {
  using Elements = Lanes<2 * kLanes>::Halves;
  return Floats(shuffle<(kAt / 8 * 8 + kHalf * 4 + kAt % 8 / 2 + kAt % 2 * 2 * kLanes)...>(Elements(a), Elements(b)));
}

// Puts sums back in the order of the columns, where two vectors have taken turns with runs of kRun.
template <Index kRun>
inline void deinterleave(float* sums, Index size) {
  for (Index at = 0; at < size; at += 2 * kLanes) {
    std::array<float, 2 * kLanes> mixed;
    std::copy_n(sums + at, mixed.size(), mixed.begin());
    for (Index run = 0; run < 2 * kLanes / kRun; ++run)
      std::copy_n(&mixed[run % 2 * kLanes + run / 2 * kRun], kRun, sums + at + kRun * run);
  }
}

// sums = sums * decay + weights @ values, for kRows rows. A pair is a key and the one half a tile later.
template <typename Format, DType kType, int kRows>
[[gnu::flatten, gnu::noinline]] void mix_values(const float* weights, const float* decay, Tile& values, Index head,
                                                Index size, float* sums, Index stride) {
  constexpr int kPack = Format::kPack;
  constexpr int kMade = kRead<kType>;  // vectors of sums from one that is read
  constexpr Index kSteps = kDecodeTile / kPack;
  const Tile::Head rows = values.head(head);
  Pace pace = values.pace;
  const auto mix = [&]<int kParts>(Index at, Index count) {
    std::array<std::array<Floats, kParts>, kRows> parts{};
    constexpr int kLines = ceil_div(kPack * kParts * kLanes * bytes_of(kType), kCacheLine);
#pragma GCC unroll 1
    for (Index key = 0; key < kSteps; ++key) {
#pragma GCC unroll 8
      for (int line = 0; line < kLines; ++line) pace.keep(kPack * kRows * count / kLines);
      std::array<Floats, kRows> own;
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) own[row] = splat_word(weights + key * kRows + row);
#pragma GCC unroll 8
      for (int part = 0; part < kParts; part += kMade) {
        const auto read = [&](Index from) {
          return load_packed<kType>(rows.row(from) + (at + part * kLanes) * bytes_of(kType), count);
        };
        std::array<Floats, kMade> words{read(key)};
        if constexpr (kPack == 2) {
          constexpr auto kElements = std::make_integer_sequence<int, 2 * kLanes>();
          const Floats later = read(key + kSteps);
          words = {interleave<0>(words[0], later, kElements), interleave<1>(words[0], later, kElements)};
        } else if constexpr (kMade == 2) {
          words = {operand_of<Format, kType>(words[0], 0), operand_of<Format, kType>(words[0], 1)};
        }
#pragma GCC unroll 16
        for (int each = 0; each < kRows * kMade; ++each) {
          Floats& total = parts[each / kMade][part + each % kMade];
          total = Format::dot(total, own[each / kMade], words[each % kMade]);
        }
      }
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
      for (int part = 0; part < kParts; ++part) {
        float* to = sums + row * stride + at + part * kLanes;
        store(to, load(to) * decay[row] + parts[row][part]);
      }
    }
  };
  constexpr int kWide = std::min(8, 4 * kTileVectors / kRows);  // half of the registers hold sums
  Index at = 0;
  for (; at + kWide * kLanes <= size; at += kWide * kLanes) mix.template operator()<kWide>(at, kWide * kLanes);
  for (; at < size; at += kMade * kLanes)
    mix.template operator()<kMade>(at, std::min<Index>(kMade * kLanes, size - at));
  values.pace = pace;
}

// Turns the scores of kRows rows into weights, and returns what that does to their earlier sums. In that
// and in the two vectors of state, lane i is about row i % kRows.
template <int kRows>
inline Floats soften_rows(float* scores, float* row_max, float* lane_sums) {
  const Floats before = load(row_max);
  Floats top = before;
  for (Index at = 0; at < kRows * kDecodeTile; at += kLanes) top = larger(load(scores + at), top);
  top = largest_every<kRows>(top, std::make_integer_sequence<int, kLanes>());
  const Floats shift = pivot(top);
  const Floats decay = exp(before - shift);
  Floats total = load(lane_sums) * decay;
  for (Index at = 0; at < kRows * kDecodeTile; at += kLanes) {
    const Floats weights = exp(load(scores + at) - shift);
    store(scores + at, weights);
    total += weights;
  }
  store(lane_sums, total);
  store(row_max, top);
  return decay;
}

template <typename Format, DType kType>
class Decoder {
 public:
  Decoder(const Attention& problem, const Task& task)
      : p_(problem),
        task_(task),
        sequence_(problem.sequences[task.sequence]),
        rest_start_(words_for(problem.key_size)),
        query_stride_(rest_start_ + words_for(problem.rest_size)),
        sum_stride_(padded(round_up(problem.value_size, 2 * kLanes))),
        keys_(problem.key, problem.key_size, task),
        values_(problem.value, problem.value_size, task),
        rests_(problem.key_rest, problem.rest_size, task) {
    const Index rows = task.key_heads * task.rows;
    std::tie(queries_, sums_, scores_, row_max_, lane_sums_, decay_) = std::tuple_cat(scratch<6>(
        {rows * query_stride_, rows * sum_stride_, rows * kDecodeTile, rows * kLanes, rows * kLanes, rows * kLanes}));
    std::fill_n(sums_, rows * sum_stride_, 0.F);
    std::fill_n(row_max_, rows * kLanes, -kInfinity);
    std::fill_n(lane_sums_, rows * kLanes, 0.F);
    each_group([&]<int kRows>(Index /*part*/, Index row) { pack_queries(row, kRows); });
  }

  void run() {
    const Index end = sequence_.end(sequence_.queries - 1);
    first_ = sequence_.begin(0);
    if (first_ < end) locate(first_, end);
    for (; first_ < end; first_ += kDecodeTile) {
      locate(first_ + kDecodeTile, end);
      count_ = std::min(kDecodeTile, end - first_);
      adjusting_ =
          p_.mask || p_.bias || first_ < sequence_.begin(sequence_.queries - 1) || first_ + count_ > sequence_.end(0);
      each_group([&]<int kRows>(Index part, Index row) { score<kRows>(part, row); });
      each_group([&]<int kRows>(Index part, Index row) {
        mix_values<Format, kType, kRows>(scores_ + row * kDecodeTile, decay_ + row * kLanes, values_, part,
                                         p_.value_size, sums_ + row * sum_stride_, sum_stride_);
      });
    }
    each_group([&]<int kRows>(Index /*part*/, Index row) { finish(row, kRows); });
  }

 private:
  static Index words_for(Index size) { return round_up(size, kRead<kType> * kLanes) / Format::kPack; }
  Index head(Index row) const { return task_.head(row % task_.rows) + row / task_.rows * task_.group; }
  Index query(Index row) const { return task_.query(row % task_.rows); }

  // Calls visit<rows>(key head, first row) for the rows that go together.
  template <typename Visit>
  void each_group(Visit visit) const {
    for (Index part = 0, row = 0; part < task_.key_heads; ++part) {
      const Index end = row + task_.rows;
      if constexpr (kLanes == 16) {
        for (; row + 8 <= end; row += 8) visit.template operator()<8>(part, row);
      }
      for (; row + 4 <= end; row += 4) visit.template operator()<4>(part, row);
      for (; row + 2 <= end; row += 2) visit.template operator()<2>(part, row);
      if (row < end) visit.template operator()<1>(part, row++);
    }
  }

  // As [vector][row][lane].
  void pack_queries(Index first, Index rows) {
    for (Index row = first; row < first + rows; ++row) {
      float* to = queries_ + first * query_stride_ + (row - first) * kLanes;
      const auto pack = [&](const Strided& tensor, Index size) {
        for (Index at = 0; at < size; at += kRead<kType> * kLanes) {
          const char* from = query_row(p_, tensor, task_.sequence, head(row), query(row)) + at * bytes_of(kType);
          for (int which = 0; which < kOperands<Format, kType>; ++which, to += rows * kLanes)
            store(to, operand_of<Format, kType>(load_packed<kType>(from, size - at), which));
        }
      };
      pack(p_.query, p_.key_size);
      pack(p_.query_rest, p_.rest_size);
    }
  }

  // Past the end, the last key stands in.
  void locate(Index first, Index end) {
    std::array<Slot, kDecodeTile> slots;
    slots[0] = slot_of(p_, task_.sequence, std::min(first, end - 1));
    for (Index at = 1; at < kDecodeTile; ++at) {
      slots[at] = slots[at - 1];
      if (first + at < end && ++slots[at].row == p_.block_size) slots[at] = slot_of(p_, task_.sequence, first + at);
    }
    keys_.advance(slots);
    values_.advance(slots);
    if (p_.rest_size > 0) rests_.advance(slots);
  }

  template <int kRows>
  [[gnu::flatten, gnu::noinline]] void score(Index part, Index row) {
    const float* queries = queries_ + row * query_stride_;
    const Index size = p_.key_size;
    const Index rest_size = p_.rest_size;
    const float scale = p_.scale;
    float* scores = scores_ + row * kDecodeTile;
    for (Index key = 0; key < kDecodeTile; key += kLanes / kRows) {
      Square dots{};
      dot_keys<Format, kType, kRows>(queries, keys_, key, part, size, dots);
      if (rest_size > 0) [[unlikely]]
        dot_keys<Format, kType, kRows>(queries + kRows * rest_start_, rests_, key, part, rest_size, dots);
      store(&scores[key * kRows], sums_of(dots, std::make_integer_sequence<int, kLanes>()) * scale);
    }
    std::fill(scores + count_ * kRows, scores + kDecodeTile * kRows, -kInfinity);
    if (adjusting_) each_row(adjust, row, kRows, scores);
    store(decay_ + row * kLanes, soften_rows<kRows>(scores, row_max_ + row * kLanes, lane_sums_ + row * kLanes));
    if (p_.kept) each_row(drop_out, row, kRows, scores);
    if constexpr (Format::kPack == 2) {
      constexpr Index kHalf = kRows * kDecodeTile / 2;
      for (Index at = 0; at < kHalf; at += kLanes)
        store(&scores[at], pair_weights(load(&scores[at]), load(&scores[kHalf + at])));
    }
  }

  [[gnu::noinline]] void each_row(void (*change)(const Attention&, const ScoreRow&), Index row, Index rows,
                                  float* scores) const {
    for (Index at = 0; at < rows; ++at)
      change(p_, {task_.sequence, head(row + at), query(row + at), first_, count_, scores + at, rows});
  }

  void finish(Index row, Index rows) {
    for (Index at = 0; at < rows; ++at) {
      float total = 0;
      for (Index lane = at; lane < kLanes; lane += rows) total += lane_sums_[row * kLanes + lane];
      float* sums = sums_ + (row + at) * sum_stride_;
      if constexpr (kRead<kType> == 2) deinterleave<Format::kPack == 2 ? 4 : 1>(sums, p_.value_size);
      finish_row(p_, task_.sequence, head(row + at), query(row + at), sums, row_max_[row * kLanes + at], total);
    }
  }

  const Attention& p_;
  const Task& task_;
  const Sequence& sequence_;
  Index rest_start_;  // within a query
  Index query_stride_;
  Index sum_stride_;
  float *queries_{}, *sums_{}, *scores_{};
  float *row_max_{}, *lane_sums_{}, *decay_{};  // a vector for each group of rows, at its first
  // Of the current tile.
  Tile keys_, values_, rests_;
  Index first_ = 0;
  Index count_ = 0;
  bool adjusting_ = false;
};

inline void decode(const Attention& problem, const Task& task) {
  with_dtype(problem.query.dtype, [&]<DType kType>() {
    using Format = std::conditional_t<kFastBf16 && kType == DType::bfloat16, Bf16Pairs, Fp32>;
    Decoder<Format, kType>(problem, task).run();
  });
}
