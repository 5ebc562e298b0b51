// Attention for a few rows, as in decoding. Keys and values go from the cache straight to registers, while
// the next tile is prefetched at the pace of the arithmetic.
//
// Up to eight rows go together. Their scores are laid out [key][row], so that one vector holds all of
// the rows for kLanes / kRows keys, and one softmax serves them all.

constexpr Index kDecodeTile = 32;                  // keys
constexpr int kDecodeGroup = std::min(kLanes, 8);  // rows that go together, at most
constexpr int kMixedRows = 2 * kTileVectors;       // of those, how many have their sums in registers at once

// Prefetches the next tile a line at a time, so that it has gone as far as the arithmetic on this one.
// Requests in bursts, or out of the order of memory, get half of the bandwidth. They go to L2, since a
// tile does not fit in L1. Asking for each line twice is a fifth quicker on Zen 4, where memory is the limit.
struct Pace {
  static constexpr Index kLead = 24 * kCacheLine;  // from the one request to the other
  struct Run {
    Index begin, end;  // in bytes from the start
  };

  const char* start = nullptr;
  const Run* run = nullptr;  // the last one is endless
  Index at = 0;
  Index end = 0;

  template <int kRows>
  void keep(Index bytes) {
    prefetch_to_l2(start + at);
    if constexpr (kRows < kLanes / 2 || kLanes == 16) prefetch_to_l2(start + std::min(at + kLead, end - 1));
    at += bytes;
    if (at < end) [[likely]]
      return;
    at += (++run)->begin - end;
    end = run->end;
  }
};

// Elements in each word that is read. bf16 comes in pairs even where it must be widened: a shift gives the
// even elements and a mask the odd ones, in half the instructions that keeping their order would take.
template <DType kType>
constexpr int kRead = kType == DType::bfloat16 ? 2 : 1;

// One vector of a row, or with kTimes = 2 half of one, twice.
template <DType kType, int kTimes = 1>
inline Floats load_packed(const char* from) {
  if constexpr (kTimes == 2) return load_twice(from, kType == DType::float16);
  return kRead<kType> == 1 ? load_as<kType>(from) : load(from);
}

// One head's rows of a tile.
struct Head {
  char* start;
  Index stride;  // bytes

  char* row(Index key) const { return start + key * stride; }
};

// Where the keys of a tile are. If they follow one another, only the first slot is filled in.
struct Slots {
  std::array<Slot, kDecodeTile> each;
  bool in_a_row = false;

  Slot operator[](Index key) const { return in_a_row ? Slot{each[0].batch, each[0].row + key} : each[key]; }
};

// A cache as a task reads it, a tile at a time.
template <DType kType>
class Cache {
 public:
  static constexpr Index kStep = kRead<kType> * kLanes;  // elements that are read at once

  Cache(const Strided& tensor, Index elements, const Task& task)
      : size(round_up(elements, kStep)),
        tensor_(tensor),
        first_head_(task.first_head / task.group),
        heads_(task.key_heads),
        row_bytes_(elements * bytes_of(kType)),
        rate_(ceil_div(bytes_of(kType) << 16, task.rows)),
        room_(kDecodeTile * (ceil_div(size * bytes_of(kType), kCacheLine) | 1)) {}

  // Starts to prefetch this tile.
  void expect(const Slots& slots) {
    if (size == 0) return;
    if (!std::exchange(in_a_row_, slots.in_a_row) || !slots.in_a_row) find_runs(slots);
    pace = {slots[0].in(tensor_, first_head_), runs_.data(), 0, runs_[0].end};
  }

  // Rows that are scattered, or that end within a vector, are copied to where zeros follow them.
  Head rows(const Slots& slots, Index head) {
    if (slots.in_a_row && size * bytes_of(kType) == row_bytes_)
      return {slots[0].in(tensor_, first_head_ + head), tensor_.row * bytes_of(kType)};
    for (Index key = 0; key < kDecodeTile; ++key)
      std::memcpy(room().row(key), slots[key].in(tensor_, first_head_ + head), row_bytes_);
    return room();
  }
  Head room() { return {reinterpret_cast<char*>(room_.data()), std::ssize(room_) / kDecodeTile * kCacheLine}; }

  // How far the pace goes for so many multiply-adds.
  Index bytes_for(Index multiply_adds) const { return ceil_div(multiply_adds * rate_, 1 << 16); }

  const Index size;  // of a row, in whole vectors
  Pace pace;

 private:
  struct alignas(kCacheLine) Line {
    std::array<char, kCacheLine> bytes;
  };

  void find_runs(const Slots& slots) {
    const bool by_keys = tensor_.head < tensor_.row;
    const Index outer = by_keys ? kDecodeTile : heads_;
    const Index inner = by_keys ? heads_ : kDecodeTile;
    const char* start = slots[0].in(tensor_, first_head_);
    runs_.clear();
    for (Index a = 0; a < outer; ++a) {
      for (Index b = 0; b < inner; ++b) {
        const Index begin = slots[by_keys ? a : b].in(tensor_, first_head_ + (by_keys ? b : a)) - start;
        if (runs_.empty() || runs_.back().end != begin) runs_.push_back({begin, begin});
        runs_.back().end += row_bytes_;
      }
    }
    runs_.push_back({runs_.back().end, std::numeric_limits<Index>::max()});
  }

  const Strided& tensor_;
  Index first_head_;
  Index heads_;
  Index row_bytes_;
  Index rate_;  // bytes for each multiply-add, with 16 bits of fraction
  std::vector<Line> room_;
  std::vector<Pace::Run> runs_;  // of the next tile
  bool in_a_row_ = false;        // and so the same for any other such tile
};

// The operands of the format that such a vector holds: itself, or its even and its odd elements.
template <typename Format, DType kType>
constexpr int kOperands = kRead<kType> / Format::kPack;

template <typename Format, DType kType>
inline Floats operand_of(Floats words, int which) {
  if constexpr (kOperands<Format, kType> == 1) return words;
  return Floats(which == 0 ? Words(words) << 16U : Words(words) & 0xffff0000U);
}

// Rows that share a vector of queries. With AVX2, that is how eight take two keys at a time: row i has the first half
// of vector i and row i + 4 the second, and half a vector of a key meets both.
template <int kRows>
constexpr int kShared = kLanes == 8 && kRows == 8 ? 2 : 1;

// scores = scale * queries @ keys.T, or += if `adding`, for kRows rows. If kCopies, rows of the same size go
// meanwhile from `from` to `to`.
template <typename Format, DType kType, int kRows, bool kCopies>
[[gnu::flatten, gnu::noinline]] void dot_keys(const float* queries, Cache<kType>& keys, Head rows, float scale,
                                              bool adding, float* scores, Head from, Head to) {
  constexpr int kVectors = kRows / kShared<kRows>;
  constexpr int kKeys = kLanes / kVectors;
  constexpr int kEach = kOperands<Format, kType> * kVectors;  // vectors of queries for one of a key
  constexpr Index kStep = Cache<kType>::kStep;
  constexpr int kKeysInLine = std::clamp<int>(kCacheLine / (kStep * bytes_of(kType)), 1, kKeys);
  const Index paced = keys.bytes_for(kKeysInLine * kRows * kStep);
  const Index size = keys.size;
  Pace pace = keys.pace;
  for (Index first = 0; first < kDecodeTile; first += kKeys) {
    Square dots{};  // each still spread over the lanes
    const float* query = queries;
    Index at = 0;
    do {
#pragma GCC unroll 16
      for (int key = 0; key < kKeys; key += kKeysInLine) pace.keep<kRows>(paced);
      for (int key = 0; kCopies && key < kKeys; ++key) {
        using Read = std::conditional_t<kType == DType::float16, Halves, Words>;
        store(to.row(first + key) + at * bytes_of(kType), load<Read>(from.row(first + key) + at * bytes_of(kType)));
      }
#pragma GCC unroll 2
      for (int part = 0; part < kShared<kRows>; ++part, at += kStep / kShared<kRows>, query += kEach * kLanes) {
        std::array<Floats, kEach> own;
        std::array<Floats, kKeys> words;
#pragma GCC unroll 32
        for (int index = 0; index < kKeys * kEach; ++index) {
          // In the order that leaves fewer vectors waiting in registers.
          const int key = kKeys > kVectors ? index / kEach : index % kKeys;
          const int each = kKeys > kVectors ? index % kEach : index / kKeys;
          if (each == 0)
            words[key] = pinned(load_packed<kType, kShared<kRows>>(rows.row(first + key) + at * bytes_of(kType)));
          if (key == 0) own[each] = pinned(load(query + each * kLanes));
          Floats& dot = dots[key * kVectors + each % kVectors];
          dot = Format::dot(dot, operand_of<Format, kType>(words[key], each / kVectors), own[each]);
        }
      }
    } while (at < size);
    add_up<kShared<kRows>>(dots);
    for (int part = 0; part < kShared<kRows>; ++part, scores += kLanes)
      store(scores, multiply_add(adding ? load(scores) : Floats{}, dots[part], splat(scale)));
  }
  keys.pace = pace;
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
[[gnu::flatten, gnu::noinline]] void mix_values(const float* weights, const float* decay, Cache<kType>& values,
                                                Head rows, float* sums, Index stride) {
  constexpr int kPack = Format::kPack;
  constexpr int kMade = kRead<kType>;  // vectors of sums from one that is read
  constexpr Index kSteps = kDecodeTile / kPack;
  constexpr int kMixed = std::min(kRows, kMixedRows);
  const Index size = values.size;
  Pace pace = values.pace;
  const auto mix = [&]<int kParts>(Index at, Index first) {
    std::array<std::array<Floats, kParts>, kMixed> parts{};
    constexpr Index kBytes = kPack * kParts * kLanes * bytes_of(kType);  // of one step
    constexpr int kLines = ceil_div(kBytes, kCacheLine);
    constexpr int kStepsInLine = ceil_div(kCacheLine * kRows / kMixed, kBytes);
    const Index paced = values.bytes_for(kStepsInLine * kPack * kMixed * kParts * kLanes / kLines);
    const auto step = [&](Index key) {
      std::array<Floats, kMixed> own;
#pragma GCC unroll 8
      for (int part = 0; part < kParts; part += kMade) {
        const auto read = [&](Index from) {
          return pinned(load_packed<kType>(rows.row(from) + (at + part * kLanes) * bytes_of(kType)));
        };
        std::array<Floats, kMade> words{read(key)};
        if constexpr (kPack == 2) {
          words = zip<Shorts>(words[0], read(key + kSteps));
        } else if constexpr (kMade == 2) {
          words = {operand_of<Format, kType>(words[0], 0), operand_of<Format, kType>(words[0], 1)};
        }
#pragma GCC unroll 16
        for (int each = 0; each < kMixed * kMade; ++each) {
          const int row = each / kMade;
          if (part == 0) own[row] = splat_word(weights + key * kRows + first + row);
          Floats& total = parts[row][part + each % kMade];
          total = Format::dot(total, own[row], words[each % kMade]);
        }
      }
    };
#pragma GCC unroll 1
    for (Index key = 0; key < kSteps; key += kStepsInLine) {
#pragma GCC unroll 8
      for (int line = 0; line < kLines; ++line) pace.keep<kRows>(paced);
#pragma GCC unroll 8
      for (int each = 0; each < kStepsInLine; ++each) step(key + each);
    }
#pragma GCC unroll 8
    for (int row = 0; row < kMixed; ++row) {
      const Floats factor = splat(decay[first + row]);
#pragma GCC unroll 8
      for (int part = 0; part < kParts; ++part) {
        float* to = sums + (first + row) * stride + at + part * kLanes;
        store(to, load(to) * factor + parts[row][part]);
      }
    }
  };
  constexpr int kWide = std::min(8, 4 * kTileVectors / kMixed);  // half of the registers hold sums
  for (Index first = 0; first < kRows; first += kMixed) {
    Index at = 0;
    for (; at + kWide * kLanes <= size; at += kWide * kLanes) mix.template operator()<kWide>(at, first);
    for (; at < size; at += kMade * kLanes) mix.template operator()<kMade>(at, first);
  }
  values.pace = pace;
}

// Turns the scores of kRows rows into weights, and returns what that does to their earlier sums. In that
// and in the two vectors of state, lane i is about row i % kRows.
template <int kRows>
inline Floats soften_rows(float* scores, float* row_max, float* lane_sums) {
  const Floats before = load(row_max);
  std::array tops{before, before};
  for (Index at = 0; at < kRows * kDecodeTile; at += 2 * kLanes)
    tops = {larger(load(scores + at), tops[0]), larger(load(scores + at + kLanes), tops[1])};
  const Floats top = largest_every<kRows>(larger(tops[0], tops[1]), std::make_integer_sequence<int, kLanes>());
  const Floats shift = pivot(top);
  const Floats decay = exp(before - shift);
  Floats total = load(lane_sums) * decay;
  std::array<Floats, std::min<Index>(4, kRows * kDecodeTile / kLanes)> weights;
  for (float* const end = scores + kRows * kDecodeTile; scores < end;) {
    for (Index at = 0; at < std::ssize(weights); ++at) weights[at] = load(scores + at * kLanes) - shift;
    for (const Floats& each : exp(weights)) {
      store(scores, each);
      total += each;
      scores += kLanes;
    }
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
    for (Index part = 0; part < task.key_heads; ++part)
      each_group(part, [&]<int kRows>(Index row) { pack_queries<kRows>(row); });
  }

  void run() {
    const Index end = sequence_.end(sequence_.queries - 1);
    first_ = sequence_.begin(0);
    if (first_ < end) locate(first_, end, slots_[0]);
    for (; first_ < end; first_ += kDecodeTile, current_ ^= 1) {
      locate(first_ + kDecodeTile, end, slots_[current_ ^ 1]);
      count_ = std::min(kDecodeTile, end - first_);
      adjusting_ =
          p_.mask || p_.bias || first_ < sequence_.begin(sequence_.queries - 1) || first_ + count_ > sequence_.end(0);
      for (Index part = 0; part < task_.key_heads; ++part) attend(part);
    }
    for (Index part = 0; part < task_.key_heads; ++part)
      each_group(part, [&]<int kRows>(Index row) { finish(row, kRows); });
  }

 private:
  static Index words_for(Index size) { return round_up(size, kRead<kType> * kLanes) / Format::kPack; }
  Index head(Index row) const { return task_.head(row % task_.rows) + row / task_.rows * task_.group; }
  Index query(Index row) const { return task_.query(row % task_.rows); }

  // Calls visit<rows>(first row) for the rows of one key head that go together.
  template <typename Visit>
  void each_group(Index part, Visit visit) const {
    Index row = part * task_.rows;
    const Index end = row + task_.rows;
    if constexpr (kDecodeGroup == 8) {
      for (; row + 8 <= end; row += 8) visit.template operator()<8>(row);
    }
    for (; row + 4 <= end; row += 4) visit.template operator()<4>(row);
    for (; row + 2 <= end; row += 2) visit.template operator()<2>(row);
    if (row < end) visit.template operator()<1>(row);
  }

  // In the order that dot_keys reads them.
  template <int kRows>
  void pack_queries(Index first) {
    constexpr Index kVectors = kRows / kShared<kRows>;
    constexpr Index kSpan = kLanes / kShared<kRows>;  // lanes of one row
    for (Index row = 0; row < kRows; ++row) {
      float* to = queries_ + first * query_stride_ + row % kVectors * kLanes + row / kVectors * kSpan;
      const auto pack = [&](const Strided& tensor, Index size) {
        const char* from = query_row(p_, tensor, task_.sequence, head(first + row), query(first + row));
        for (Index at = 0; at < round_up(size, Cache<kType>::kStep); at += kRead<kType> * kSpan) {
          std::array<char, sizeof(Floats)> part{};
          if (at < size)
            std::memcpy(part.data(), from + at * bytes_of(kType),
                        std::min(kRead<kType> * kSpan, size - at) * bytes_of(kType));
          for (int which = 0; which < kOperands<Format, kType>; ++which, to += kVectors * kLanes) {
            const Floats operand = operand_of<Format, kType>(load_packed<kType>(part.data()), which);
            std::memcpy(to, &operand, kSpan * sizeof(float));
          }
        }
      };
      pack(p_.query, p_.key_size);
      if (p_.rest_size > 0) pack(p_.query_rest, p_.rest_size);
    }
  }

  // Past the end, the last key stands in.
  void locate(Index first, Index end, Slots& slots) {
    auto& each = slots.each;
    each[0] = slot_of(p_, task_.sequence, std::min(first, end - 1));
    slots.in_a_row =
        first + kDecodeTile <= end && (p_.block_table == nullptr || each[0].row + kDecodeTile <= p_.block_size);
    for (Index at = 1; at < kDecodeTile && !slots.in_a_row; ++at) {
      each[at] = each[at - 1];
      if (first + at < end && ++each[at].row == p_.block_size) each[at] = slot_of(p_, task_.sequence, first + at);
    }
    for (Cache<kType>* cache : {&keys_, &values_, &rests_}) cache->expect(slots);
  }

  void attend(Index part) {
    const Head keys = keys_.rows(slots_[current_], part);
    const Head rests = p_.rest_size > 0 ? rests_.rows(slots_[current_], part) : Head{};
    const Head values = values_.rows(slots_[current_], part);
    // Values that several passes read are copied side by side: in the cache they would share a few sets of L1.
    const bool copies = kShared<8> == 2 && task_.rows >= 8 && values_.size == keys_.size;
    each_group(part, [&]<int kRows>(Index row) {
      const float* queries = queries_ + row * query_stride_;
      float* scores = scores_ + row * kDecodeTile;
      constexpr auto kDot = dot_keys<Format, kType, kRows, false>;
      (copies && row == part * task_.rows ? dot_keys<Format, kType, kRows, kShared<kRows> == 2> : kDot)(
          queries, keys_, keys, p_.scale, false, scores, values, values_.room());
      if (p_.rest_size > 0) kDot(queries + kRows * rest_start_, rests_, rests, p_.scale, true, scores, {}, {});
      weigh<kRows>(row);
    });
    each_group(part, [&]<int kRows>(Index row) {
      mix_values<Format, kType, kRows>(scores_ + row * kDecodeTile, decay_ + row * kLanes, values_,
                                       copies ? values_.room() : values, sums_ + row * sum_stride_, sum_stride_);
    });
  }

  template <int kRows>
  [[gnu::flatten, gnu::noinline]] void weigh(Index row) {
    float* scores = scores_ + row * kDecodeTile;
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
  Cache<kType> keys_, values_, rests_;
  std::array<Slots, 2> slots_;  // of the current tile and the next
  int current_ = 0;
  // Of the current tile.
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
