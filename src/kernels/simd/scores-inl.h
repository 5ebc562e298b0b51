// What the attention kernels share: how the work is cut up, and what hides or shifts a score.

// Keys at a time. A panel's scores then stay in L1: 12 KiB with AVX2, and with AVX-512 16 KiB, or twice that
// on the CPUs with bf16, whose L1 is mostly larger.
constexpr Index kKeyTile = kLanes < 16 ? 192 : kFastBf16 ? 128 : 64;
// Rows of a task, at most. Each widens all of its keys again, for about 2% of its work; with more rows,
// its queries, sums and one tile would outgrow L2, of which CPUs with AVX-512 have 1 MiB and others half.
constexpr Index kTaskRows = kLanes == 16 ? 512 : 192;
constexpr Index kTasksWanted = 8;  // tasks shrink to leave so many to share
// Up to here, rows are too few to pay for widening the keys beforehand.
constexpr Index kDecodeRows = 32;
constexpr Index kDecodeHeads = 8;  // key heads of such a task, at most

// Rows of one sequence that use the same keys. Row r is query r / group of head first_head + r % group.
struct Task {
  Index sequence;
  Index first_head;
  Index group;
  Index first_row;
  Index rows;
  Index key_heads;  // for decoding: so many such groups, side by side

  Index query(Index row) const { return (first_row + row) / group; }
  Index head(Index row) const { return first_head + (first_row + row) % group; }
};

inline std::vector<Task> plan_tasks(const Attention& p) {
  std::vector<Task> tasks;
  // Heads that select different blocks have nothing to gain from sharing a panel.
  const Index group = p.selection ? 1 : p.heads / p.key_heads;
  // Neighbouring heads are neighbours in a cache too, so decoding takes as many together as leaves work to share.
  const Index together =
      std::clamp<Index>(p.key_heads * std::ssize(p.sequences) / kTasksWanted, 1, std::min(p.key_heads, kDecodeHeads));
  for (Index sequence = 0; sequence < std::ssize(p.sequences); ++sequence) {
    const Index rows = p.sequences[sequence].queries * group;
    if (rows == 0) continue;
    if (rows <= kDecodeRows && !p.selection) {
      for (Index head = 0; head < p.key_heads; head += together) {
        tasks.push_back({sequence, head * group, group, 0, rows, std::min(together, p.key_heads - head)});
      }
      continue;
    }
    const Index share = rows * (p.heads / group) * std::ssize(p.sequences) / kTasksWanted;
    const Index step = round_up(ceil_div(rows, ceil_div(rows, std::clamp(share, 2 * kPanel, kTaskRows))), kPanel);
    for (Index head = 0; head < p.heads; head += group) {
      // Last rows first: under a causal mask they take longest.
      for (Index first = (rows - 1) / step * step; first >= 0; first -= step) {
        tasks.push_back({sequence, head, group, first, std::min(step, rows - first), 0});
      }
    }
  }
  return tasks;
}

inline char* query_row(const Attention& p, const Strided& tensor, Index sequence, Index head, Index query) {
  return advance(tensor.data, tensor.dtype, tensor.offset(sequence, head, p.sequences[sequence].first_query + query));
}

inline float& statistic(const Attention& p, const Strided& tensor, Index sequence, Index head, Index query) {
  return *reinterpret_cast<float*>(query_row(p, tensor, sequence, head, query));
}

// Where a key is: its entry in the batch, or its block, and its row there.
struct Slot {
  Index batch;
  Index row;

  char* in(const Strided& tensor, Index key_head) const {
    return advance(tensor.data, tensor.dtype, tensor.offset(batch, key_head, row));
  }
};

inline Slot slot_of(const Attention& p, Index sequence, Index key) {
  if (p.block_table == nullptr) return {sequence, p.sequences[sequence].first_key + key};
  return {p.block_table[sequence * p.table_stride + key / p.block_size], key % p.block_size};
}

template <typename Format>
inline void load_query(const Attention& p, Index sequence, Index head, Index query, float* to) {
  Format::load_words(query_row(p, p.query, sequence, head, query), p.query.dtype, p.key_size, to);
  if (p.rest_size == 0) return;
  Format::load_words(query_row(p, p.query_rest, sequence, head, query), p.query.dtype, p.rest_size,
                     to + p.key_size / Format::kPack);
}

template <typename Format>
inline void load_key(const Attention& p, Slot slot, Index key_head, float* to) {
  Format::load_words(slot.in(p.key, key_head), p.key.dtype, p.key_size, to);
  if (p.rest_size > 0)
    Format::load_words(slot.in(p.key_rest, key_head), p.key.dtype, p.rest_size, to + p.key_size / Format::kPack);
}

// One query's scores for `count` keys from `first` on, `step` floats apart.
struct ScoreRow {
  Index sequence, head, query, first, count;
  float* scores;
  Index step;

  const std::uint8_t* bytes_in(const Strided& plane) const {
    return static_cast<const std::uint8_t*>(plane.data) + plane.offset(sequence, head, query) + first * plane.column;
  }
};

inline void add_bias(const Attention& p, const ScoreRow& row) {
  std::array<float, kKeyTile + kLanes> bias;
  const char* from =
      advance(p.bias.data, p.bias.dtype, p.bias.offset(row.sequence, row.head, row.query) + row.first * p.bias.column);
  load_row(from, p.bias.dtype, p.bias.column == 0 ? 1 : row.count, bias.data());
  for (Index at = 0; at < row.count; ++at) row.scores[at * row.step] += p.bias_scale * bias[at * p.bias.column];
}

// Adds the bias, and sets the scores that the mask hides to -inf.
inline void apply_planes(const Attention& p, const ScoreRow& row) {
  if (p.bias) add_bias(p, row);
  if (p.mask) {
    const std::uint8_t* mask = row.bytes_in(p.mask);
    for (Index at = 0; at < row.count; ++at) {
      float& score = row.scores[at * row.step];
      score = (mask[at * p.mask.column] != 0) == p.mask_hides ? -kInfinity : score;
    }
  }
}

// That, and the same for those outside the band.
inline void adjust(const Attention& p, const ScoreRow& row) {
  apply_planes(p, row);
  const Sequence& sequence = p.sequences[row.sequence];
  const Index begin = std::min(row.count, sequence.begin(row.query) - row.first);
  for (Index at = 0; at < begin; ++at) row.scores[at * row.step] = -kInfinity;
  for (Index at = std::max<Index>(0, sequence.end(row.query) - row.first); at < row.count; ++at)
    row.scores[at * row.step] = -kInfinity;
}

inline void drop_out(const Attention& p, const ScoreRow& row) {
  const std::uint8_t* kept = row.bytes_in(p.kept);
  for (Index at = 0; at < row.count; ++at)
    row.scores[at * row.step] *= kept[at * p.kept.column] != 0 ? p.kept_scale : 0;
}

// What to subtract before exp. While every score is hidden, any finite number will do.
inline Floats pivot(Floats row_max) { return row_max == -kInfinity ? Floats{} : row_max; }

// Two weights as one word of bf16s. Ties go up, and a NaN may be lost: the row's sum still has it.
inline Words pair_weights(Floats low, Floats high) {
  return (Words(low) + 0x8000U) >> 16U | ((Words(high) + 0x8000U) & 0xffff0000U);
}

inline void finish_row(const Attention& p, Index sequence, Index head, Index query, float* sums, float row_max,
                       float row_sum) {
  const float factor = row_sum == 0 ? 1 : 1 / row_sum;
  for (Index at = 0; at < p.value_size; at += kLanes) store(sums + at, load(sums + at) * factor);
  store_row(sums, p.value_size, query_row(p, p.output, sequence, head, query), p.output.dtype);
  statistic(p, p.row_max, sequence, head, query) = row_max;
  statistic(p, p.row_sum, sequence, head, query) = row_sum;
}
