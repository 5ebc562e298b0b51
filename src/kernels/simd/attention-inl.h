// Attention, forward: blocked, with an online softmax.
//
// Everything is transposed, so that the lanes of a vector are queries. Keys and values are then the
// broadcast side of both products and need no transposing pack, and the softmax needs no sum across
// lanes. A task packs its queries once, in panels, and takes each tile of keys through all of them.

template <typename Format>
class Forward {
 public:
  Forward(const Attention& problem, const Task& task)
      : p_(problem),
        task_(task),
        sequence_(problem.sequences[task.sequence]),
        key_head_(task.first_head / (problem.heads / problem.key_heads)),
        key_words_(ceil_div(problem.key_size + problem.rest_size, Format::kPack)),
        key_stride_(padded(key_words_)),
        value_stride_(padded(problem.value_size)),
        query_panel_(round_up(key_words_, kLanes) * kPanel),
        sum_panel_(round_up(problem.value_size, kLanes) * kPanel) {
    const Index panels = ceil_div(task.rows, kPanel);
    const auto parts = scratch<8>({panels * query_panel_, panels * sum_panel_, panels * kPanel, panels * kPanel,
                                   kKeyTile * key_stride_, kKeyTile * value_stride_, (kKeyTile + 1) * kPanel,
                                   kPanel * std::max(key_stride_, value_stride_)});
    std::tie(queries_, sums_, row_max_, row_sum_, keys_, values_, scores_, spare_) = std::tuple_cat(parts);
    std::fill_n(sums_, panels * sum_panel_, 0.F);
    std::fill_n(row_max_, panels * kPanel, -kInfinity);
    std::fill_n(row_sum_, panels * kPanel, 0.F);
  }

  void run() {
    for (Index row = 0; row < task_.rows; row += kPanel) pack_queries(row);
    const Index end = sequence_.end(task_.query(task_.rows - 1));
    for (Index first = sequence_.begin(task_.query(0)); first < end;) {
      // A tile never spans two blocks of a selection.
      const Index limit = p_.selection ? round_up(first + 1, p_.selection_columns) : end;
      const Index last = std::min({first + kKeyTile, end, limit});
      bool loaded = false;
      for (Index row = 0; row < task_.rows; row += kPanel) {
        const Index from = std::max(first, sequence_.begin(task_.query(row)));
        const Index to = std::min(last, sequence_.end(task_.query(row + rows_at(row) - 1)));
        if (from >= to || !any_selects(row, first)) continue;
        if (!std::exchange(loaded, true)) load_tile(first, last);
        attend(row, first, from - (from - first) % Format::kPack, to);
      }
      first = last;
    }
    for (Index row = 0; row < task_.rows; row += kPanel) finish(row);
  }

 private:
  Index rows_at(Index row) const { return std::min(kPanel, task_.rows - row); }

  bool selects(Index row, Index key) const {
    const Strided& blocks = p_.selection;
    const Index at = blocks.offset(task_.sequence, task_.head(row), task_.query(row) / p_.selection_rows);
    return static_cast<const std::uint8_t*>(blocks.data)[at + key / p_.selection_columns * blocks.column] != 0;
  }

  bool any_selects(Index row, Index key) const {
    if (!p_.selection) return true;
    for (Index at = row; at < row + rows_at(row); at += std::min(p_.selection_rows, kPanel)) {
      if (selects(at, key)) return true;
    }
    return selects(row + rows_at(row) - 1, key);
  }

  void pack_queries(Index row) {
    if (rows_at(row) < kPanel) std::fill_n(spare_, kPanel * key_stride_, 0.F);
    for (Index lane = 0; lane < rows_at(row); ++lane) {
      load_query<Format>(p_, task_.sequence, task_.head(row + lane), task_.query(row + lane),
                         spare_ + lane * key_stride_);
    }
    transpose(spare_, key_stride_, kPanel, key_words_, queries_ + row / kPanel * query_panel_, kPanel);
  }

  void load_tile(Index first, Index last) {
    for (Index key = first; key < last; ++key) {
      load_key<Format>(p_, slot_of(p_, task_.sequence, key), key_head_, keys_ + (key - first) * key_stride_);
    }
    const auto value = [&](Index key) {
      return key < last ? slot_of(p_, task_.sequence, key).in(p_.value, key_head_) : nullptr;
    };
    for (Index key = first; key < last; key += Format::kPack) {
      load_across<Format>(value(key), Format::kPack == 2 ? value(key + 1) : nullptr, p_.value.dtype, p_.value_size,
                          values_ + (key - first) / Format::kPack * value_stride_, spare_);
    }
  }

  ScoreRow score_row(Index row, Index lane, Index from, Index count) const {
    return {task_.sequence, task_.head(row + lane), task_.query(row + lane), from, count, scores_ + lane, kPanel};
  }

  // One panel of queries with the keys [from, to) of the tile that starts at `first`.
  void attend(Index row, Index first, Index from, Index to) {
    const Index count = to - from;
    const Product scoring{keys_ + (from - first) * key_stride_,
                          key_stride_,
                          1,
                          queries_ + row / kPanel * query_panel_,
                          kPanel,
                          scores_,
                          kPanel,
                          key_words_};
    multiply_panel<Format, Finish::assign_scaled>(scoring, count, &p_.scale);

    const Index rows = rows_at(row);
    const bool on_edge = from < sequence_.begin(task_.query(row + rows - 1)) || to > sequence_.end(task_.query(row));
    for (Index lane = 0; lane < rows && (on_edge || p_.mask || p_.bias); ++lane)
      adjust(p_, score_row(row, lane, from, count));
    for (Index lane = 0; lane < rows && p_.selection; ++lane) {
      if (selects(row + lane, first)) continue;
      for (Index at = 0; at < count; ++at) scores_[at * kPanel + lane] = -kInfinity;
    }
    std::array<float, kPanel> decay;
    soften(row, count, decay.data());
    for (Index lane = 0; lane < rows && p_.kept; ++lane) drop_out(p_, score_row(row, lane, from, count));
    if constexpr (Format::kPack == 2) pair_weights(count);

    const Product mixing{values_ + (from - first) / Format::kPack * value_stride_,
                         1,
                         value_stride_,
                         scores_,
                         kPanel,
                         sums_ + row / kPanel * sum_panel_,
                         kPanel,
                         ceil_div(count, Format::kPack)};
    multiply_panel<Format, Finish::add_rescaled>(mixing, p_.value_size, decay.data());
  }

  // Scores become exp(score - the largest so far). `decay` is what that does to the earlier sums.
  void soften(Index row, Index count, float* decay) {
    float* scores = scores_;
    for (Index lane = 0; lane < kPanel; lane += kLanes) {
      const Floats before = load(row_max_ + row + lane);
      std::array<Floats, 2> tops{before, before};
      for (Index at = 0; at < count; at += 2) {
        tops[0] = larger(load(scores + at * kPanel + lane), tops[0]);
        tops[1] = larger(load(scores + std::min(at + 1, count - 1) * kPanel + lane), tops[1]);
      }
      const Floats top = larger(tops[0], tops[1]);
      const Floats shift = pivot(top);
      Floats total{};
#pragma GCC unroll 4
      for (Index at = 0; at < count; ++at) {
        const Floats weight = exp(load(scores + at * kPanel + lane) - shift);
        store(scores + at * kPanel + lane, weight);
        total += weight;
      }
      const Floats factor = exp(before - shift);
      store(decay + lane, factor);
      store(row_max_ + row + lane, top);
      store(row_sum_ + row + lane, load(row_sum_ + row + lane) * factor + total);
    }
  }

  void pair_weights(Index count) {
    std::fill_n(scores_ + count * kPanel, kPanel, 0.F);
    for (Index at = 0; at < count; at += 2) {
      for (Index lane = 0; lane < kPanel; lane += kLanes) {
        const Words low = round_to_bf16(load(scores_ + at * kPanel + lane)) >> 16U;
        store(scores_ + at / 2 * kPanel + lane,
              low | (round_to_bf16(load(scores_ + (at + 1) * kPanel + lane)) & 0xffff0000U));
      }
    }
  }

  void finish(Index row) {
    transpose(sums_ + row / kPanel * sum_panel_, kPanel, p_.value_size, kPanel, spare_, value_stride_);
    for (Index lane = 0; lane < rows_at(row); ++lane) {
      finish_row(p_, task_.sequence, task_.head(row + lane), task_.query(row + lane), spare_ + lane * value_stride_,
                 row_max_[row + lane], row_sum_[row + lane]);
    }
  }

  const Attention& p_;
  const Task& task_;
  const Sequence& sequence_;
  Index key_head_;
  Index key_words_;
  Index key_stride_;
  Index value_stride_;
  Index query_panel_;  // floats in one panel of each
  Index sum_panel_;
  float* queries_ = nullptr;  // [panel][word][lane]
  float* sums_ = nullptr;     // [panel][column][lane]
  float* row_max_ = nullptr;
  float* row_sum_ = nullptr;
  float* keys_ = nullptr;    // [key][word]
  float* values_ = nullptr;  // [key / kPack][column]
  float* scores_ = nullptr;  // [key][lane]
  float* spare_ = nullptr;
};
