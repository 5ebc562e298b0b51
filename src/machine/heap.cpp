#include "machine/heap.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace foothill {
namespace {

constexpr std::int64_t kMiB = 1 << 20;
constexpr std::int64_t kPadding = 32;  // the vector unit may read this far past the end
constexpr std::int64_t kBlockUnit = 512;
constexpr std::int64_t kSmallBlock = kMiB;
constexpr std::int64_t kSmallSegment = 2 * kMiB;
constexpr std::int64_t kMediumBlock = 10 * kMiB;
// Freed blocks keep this much of the host's memory, and a quarter of what is in use, since fresh pages are slow.
constexpr std::int64_t kMostWarm = 128 * kMiB;

std::int64_t block_bytes(std::int64_t bytes, const HeapSettings& settings) {
  const std::int64_t padded = bytes + kPadding;
  const int power = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(padded))) - 1;
  const int divisions = settings.divisions[std::clamp(power - 20, 0, 15)];
  const bool is_coarse = divisions > 1 && padded > kBlockUnit * divisions;
  return round_up(padded, is_coarse ? std::max(kBlockUnit, (std::int64_t{1} << power) / divisions) : kBlockUnit);
}

std::int64_t segment_bytes(std::int64_t block_bytes, const HeapSettings& settings) {
  if (block_bytes <= kSmallBlock) return kSmallSegment;
  return block_bytes < kMediumBlock ? settings.large_segment_bytes : round_up(block_bytes, kSmallSegment);
}

// The pages under the first `bytes` of a block, as [first, last).
std::pair<std::int64_t, std::int64_t> pages_of(const Block& block, std::int64_t bytes) {
  const std::int64_t offset = block.start - block.segment->mapping->start();
  const std::int64_t page = block.segment->page_bytes;
  return {offset / page, round_up(offset + bytes, page) / page};
}

}  // namespace

Heap::Heap(std::int64_t capacity, HeapSettings settings, OnSegment on_segment)
    : limit_bytes(capacity),
      least_room_bytes(capacity),
      capacity_(capacity),
      settings_(settings),
      on_segment_(std::move(on_segment)) {}

Heap::Key Heap::key_of(const Block& block) {
  const Segment& segment = *block.segment;
  return {segment.pool, segment.stream.index, segment.small, block.bytes, segment.id, block.start};
}

std::int64_t Heap::missing_bytes(const Block& block, std::int64_t bytes) {
  if (block.segment->held.size() == 1) return block.segment->held[0] ? 0 : block.segment->page_bytes;
  const auto [first, last] = pages_of(block, bytes);
  const auto held = block.segment->held.begin();
  return std::count(held + first, held + last, false) * block.segment->page_bytes;
}

Block* Heap::take(std::int64_t bytes, Stream stream, PoolId pool, bool grow) {
  if (bytes > capacity_ + overdraft_bytes) return nullptr;
  const std::int64_t rounded = block_bytes(bytes, settings_);
  const Key wanted{pool, stream.index, rounded <= kSmallBlock, rounded, 0, 0};
  Block* block = best_fit(wanted);
  if (block == nullptr && grow) block = add_segment(wanted, stream);
  if (block == nullptr) return nullptr;
  const std::int64_t missing = missing_bytes(*block, rounded);
  if (missing > 0 && stats[MemoryStats::reserved_bytes] + missing > usable_bytes() + overdraft_bytes) {
    drop_if_empty(*block->segment);
    return nullptr;
  }

  unlist(*block);
  if (should_split(*block, rounded)) {
    const auto rest = block->segment->blocks.emplace(std::next(block->self));
    rest->segment = block->segment;
    rest->self = rest;
    rest->start = block->start + rounded;
    rest->bytes = block->bytes - rounded;
    rest->warm_bytes = std::max<std::int64_t>(0, block->warm_bytes - rounded);
    block->bytes = rounded;
    list(*rest);
  }
  block->state = Block::State::taken;
  block->requested_bytes = bytes;
  return block;
}

Block* Heap::best_fit(const Key& wanted) {
  const auto found = free_.lower_bound(wanted);
  if (found == free_.end()) return nullptr;
  const Key& key = found->first;
  if (key.pool != wanted.pool || key.stream != wanted.stream || key.small != wanted.small) return nullptr;
  // A block too big to split goes only to a request of about its size.
  const bool oversize = !settings_.expandable_segments && key.bytes >= settings_.max_split_bytes;
  if (oversize && (wanted.bytes < settings_.max_split_bytes || key.bytes >= wanted.bytes + settings_.max_unsplit_slack))
    return nullptr;
  return found->second;
}

Block* Heap::add_segment(const Key& wanted, Stream stream) {
  std::int64_t page = settings_.caching ? segment_bytes(wanted.bytes, settings_) : wanted.bytes;
  std::int64_t bytes = page;
  if (settings_.expandable_segments) {
    page = wanted.small ? kSmallSegment : settings_.large_segment_bytes;
    bytes = round_up(std::max(capacity_, wanted.bytes) + kBlockUnit, page);
  }
  auto mapping = std::make_shared<Mapping>(bytes);
  Segment& segment = segments_[mapping->start()];
  segment.id = ++segment_count_;
  segment.stream = stream;
  segment.pool = wanted.pool;
  segment.small = wanted.small;
  segment.mapping = std::move(mapping);
  segment.page_bytes = page;
  segment.held.resize(bytes / page);

  Block& block = segment.blocks.emplace_back();
  block.segment = &segment;
  block.self = segment.blocks.begin();
  block.start = segment.mapping->start();
  block.bytes = bytes;
  list(block);
  on_segment_(segment, true);
  return &block;
}

bool Heap::should_split(const Block& block, std::int64_t bytes) const {
  const std::int64_t rest = block.bytes - bytes;
  if (block.segment->small || settings_.expandable_segments) return rest >= kBlockUnit;
  return bytes < settings_.max_split_bytes && rest > kSmallBlock;
}

void Heap::commit(Block& block) {
  Segment& segment = *block.segment;
  if (const std::int64_t missing = missing_bytes(block, block.bytes); missing > 0) {
    const auto [first, last] = pages_of(block, block.bytes);
    std::fill(segment.held.begin() + first, segment.held.begin() + last, true);
    stats.add(MemoryStats::reserved_bytes, segment.small, missing);
    if (!settings_.expandable_segments) stats.add(MemoryStats::segment, segment.small, 1);
    stats.highest_reserved_bytes = std::max(stats.highest_reserved_bytes, stats[MemoryStats::reserved_bytes]);
    note_room();
  }
  block.state = Block::State::allocated;
  stats.add(MemoryStats::allocation, segment.small, 1);
  stats.add(MemoryStats::allocated_bytes, segment.small, block.bytes);
  stats.add(MemoryStats::active, segment.small, 1);
  stats.add(MemoryStats::active_bytes, segment.small, block.bytes);
  stats.add(MemoryStats::requested_bytes, segment.small, block.requested_bytes);
  stats.highest_allocated_bytes = std::max(stats.highest_allocated_bytes, stats[MemoryStats::allocated_bytes]);
  count_splits(segment.small);
}

void Heap::retire(Block& block) {
  block.state = Block::State::draining;
  stats.add(MemoryStats::allocation, block.segment->small, -1);
  stats.add(MemoryStats::allocated_bytes, block.segment->small, -block.bytes);
}

void Heap::release(Block& block) {
  Segment& segment = *block.segment;
  const bool small = segment.small;
  if (block.state == Block::State::draining) {
    stats.add(MemoryStats::active, small, -1);
    stats.add(MemoryStats::active_bytes, small, -block.bytes);
    stats.add(MemoryStats::requested_bytes, small, -block.requested_bytes);
  }
  block.state = Block::State::free;
  block.requested_bytes = 0;
  block.recorded.clear();
  // A graph's results are read after it has freed them.
  block.warm_bytes = small || segment.pool != 0 ? 0 : block.bytes;

  const auto absorb = [&](std::list<Block>::iterator neighbour) {
    if (neighbour->state != Block::State::free) return;
    unlist(*neighbour);
    const bool is_before = neighbour->start < block.start;
    const Block& lower = is_before ? *neighbour : block;
    const Block& upper = is_before ? block : *neighbour;
    block.warm_bytes = upper.warm_bytes > 0 ? lower.bytes + upper.warm_bytes : lower.warm_bytes;
    block.start = lower.start;
    block.bytes += neighbour->bytes;
    segment.blocks.erase(neighbour);
  };
  if (block.self != segment.blocks.begin()) absorb(std::prev(block.self));
  if (std::next(block.self) != segment.blocks.end()) absorb(std::next(block.self));
  list(block);
  if (block.warm_bytes > 0) limit_warm_bytes(block);

  if (!settings_.caching && segment.pool == 0) drop_free_pages(segment);
  drop_if_empty(segment);
  count_splits(small);
}

void Heap::limit_warm_bytes(Block& latest) {
  const std::int64_t limit = settings_.is_sparse ? 0 : kMostWarm + stats[MemoryStats::allocated_bytes] / 4;
  if (latest.warm_bytes > limit) cool(latest);
  if (warm_bytes_ <= limit) return;
  for (const auto& [key, block] : free_) {
    if (block != &latest && block->warm_bytes > 0) cool(*block);
  }
}

void Heap::cool(Block& block) {
  block.segment->mapping->discard(block.start - block.segment->mapping->start(), block.warm_bytes);
  warm_bytes_ -= std::exchange(block.warm_bytes, 0);
}

void Heap::trim(const std::function<bool(PoolId)>& keep) {
  for (auto next = segments_.begin(); next != segments_.end();) {
    Segment& segment = (next++)->second;
    if (keep(segment.pool)) continue;
    drop_free_pages(segment);
    drop_if_empty(segment);
  }
}

void Heap::drop_free_pages(Segment& segment) {
  const std::int64_t page = segment.page_bytes;
  for (const Block& block : segment.blocks) {
    if (block.state != Block::State::free) continue;
    const std::int64_t offset = block.start - segment.mapping->start();
    for (auto index = round_up(offset, page) / page; index < (offset + block.bytes) / page; ++index) {
      if (!segment.held[index]) continue;
      segment.held[index] = false;
      segment.mapping->discard(index * page, page);
      stats.add(MemoryStats::reserved_bytes, segment.small, -page);
      if (!settings_.expandable_segments) stats.add(MemoryStats::segment, segment.small, -1);
    }
  }
}

void Heap::drop_if_empty(Segment& segment) {
  if (segment.blocks.size() > 1 || segment.blocks.front().state != Block::State::free) return;
  if (std::find(segment.held.begin(), segment.held.end(), true) != segment.held.end()) return;
  unlist(segment.blocks.front());
  on_segment_(segment, false);
  segments_.erase(segment.mapping->start());
}

void Heap::list(Block& block) {
  warm_bytes_ += block.warm_bytes;
  if (spare_node_.empty()) {
    free_.emplace(key_of(block), &block);
  } else {
    spare_node_.key() = key_of(block);
    spare_node_.mapped() = &block;
    free_.insert(std::move(spare_node_));
  }
  if (block.bytes >= block.segment->mapping->bytes() || settings_.expandable_segments) return;
  auto& [count, bytes] = splits_[block.segment->small ? 1 : 0];
  ++count;
  bytes += block.bytes;
}

void Heap::unlist(Block& block) {
  warm_bytes_ -= block.warm_bytes;
  spare_node_ = free_.extract(key_of(block));
  if (block.bytes >= block.segment->mapping->bytes() || settings_.expandable_segments) return;
  auto& [count, bytes] = splits_[block.segment->small ? 1 : 0];
  --count;
  bytes -= block.bytes;
}

// Only the net change of an operation is counted, or merging would show up in the peaks.
void Heap::count_splits(bool small) {
  const auto [count, bytes] = splits_[small ? 1 : 0];
  const std::size_t pool = small ? 1 : 2;
  stats.add(MemoryStats::inactive_split, small, count - stats.counters[MemoryStats::inactive_split][pool].current);
  stats.add(MemoryStats::inactive_split_bytes, small,
            bytes - stats.counters[MemoryStats::inactive_split_bytes][pool].current);
}

Block* Heap::find(Address address) {
  const auto after = segments_.upper_bound(address);
  if (after == segments_.begin()) return nullptr;
  for (Block& block : std::prev(after)->second.blocks) {
    if (address < block.start + block.bytes) return &block;
  }
  return nullptr;
}

}  // namespace foothill
