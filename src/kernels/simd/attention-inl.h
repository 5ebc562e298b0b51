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
    for (Index lane = 0; lane < rows && (p_.mask || p_.bias); ++lane)
      apply_planes(p_, score_row(row, lane, from, count));
    const bool on_edge = from < sequence_.begin(task_.query(row + rows - 1)) || to > sequence_.end(task_.query(row));
    const auto block = [&](Index lane) { return task_.query(row + lane) / p_.selection_rows; };
    if (on_edge || (p_.selection && block(0) != block(rows - 1))) hide_unseen(row, from, count);
    std::array<float, kPanel> decay;
    soften(row, count, decay.data());
    for (Index lane = 0; lane < rows && p_.kept; ++lane) drop_out(p_, score_row(row, lane, from, count));
    if constexpr (Format::kPack == 2) pair_up(count);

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

  // Sets to -inf what is outside a query's band, or in a block that it does not select.
  void hide_unseen(Index row, Index from, Index count) {
    std::array<std::int32_t, kPanel> begins{}, ends{};
    for (Index lane = 0; lane < rows_at(row); ++lane) {
      if (p_.selection && !selects(row + lane, from)) continue;
      const Index query = task_.query(row + lane);
      begins[lane] = std::clamp<Index>(sequence_.begin(query) - from, 0, count);
      ends[lane] = std::clamp<Index>(sequence_.end(query) - from, 0, count);
    }
    for (Index lane = 0; lane < kPanel; lane += kLanes) {
      const Ints begin = load<Ints>(&begins[lane]);
      const Ints end = load<Ints>(&ends[lane]);
      float* scores = scores_ + lane;
      for (std::int32_t at = 0; at < count; ++at, scores += kPanel) {
        const Floats after_begin = begin <= at ? load(scores) : splat(-kInfinity);
        store(scores, end > at ? after_begin : splat(-kInfinity));
      }
    }
  }

  // Scores become exp(score - the largest so far). `decay` is what that does to the earlier sums.
  void soften(Index row, Index count, float* decay) {
    float* scores = scores_;
    std::array<Floats, kTileVectors> tops, shifts, totals{};
    for (int part = 0; part < kTileVectors; ++part) tops[part] = load(row_max_ + row + part * kLanes);
    for (Index at = 0; at < count * kPanel; at += kPanel) {
#pragma GCC unroll 4
      for (int part = 0; part < kTileVectors; ++part)
        tops[part] = larger(load(scores + at + part * kLanes), tops[part]);
    }
    for (int part = 0; part < kTileVectors; ++part) shifts[part] = pivot(tops[part]);
    for (Index at = 0; at < count * kPanel; at += kPanel) {
#pragma GCC unroll 4
      for (int part = 0; part < kTileVectors; ++part) {
        const Floats weight = exp(load(scores + at + part * kLanes) - shifts[part]);
        store(scores + at + part * kLanes, weight);
        totals[part] += weight;
      }
    }
    for (int part = 0; part < kTileVectors; ++part) {
      const Index at = row + part * kLanes;
      const Floats factor = exp(load(row_max_ + at) - shifts[part]);
      store(decay + part * kLanes, factor);
      store(row_max_ + at, tops[part]);
      store(row_sum_ + at, load(row_sum_ + at) * factor + totals[part]);
    }
  }

  void pair_up(Index count) {
    float* scores = scores_;
    std::fill_n(scores + count * kPanel, kPanel, 0.F);
    for (Index at = 0; at < count * kPanel; at += 2 * kPanel) {
      for (Index lane = 0; lane < kPanel; lane += kLanes)
        store(scores + at / 2 + lane, pair_weights(load(scores + at + lane), load(scores + at + kPanel + lane)));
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
