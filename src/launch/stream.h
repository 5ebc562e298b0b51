#pragma once

#include <cstdint>
#include <vector>

namespace foothill {

struct Stream {
  int device = 0;
  int index = 0;  // 0 is the device's default stream

  bool operator==(const Stream&) const = default;
};

// Stands where a stream would, for what the host itself reads or writes.
inline constexpr Stream kHost{-1, 0};

// The integer by which programs and reports know a stream. Never 0, and distinct across devices.
inline std::int64_t handle(Stream stream) { return (std::int64_t{stream.device} + 1) * 1'000'000 + stream.index; }

// One value for each stream, made on first use. Growing it invalidates references.
template <typename T>
class PerStream {
 public:
  T& operator[](Stream stream) {
    const auto device = static_cast<std::size_t>(stream.device);
    const auto index = static_cast<std::size_t>(stream.index);
    if (device >= rows_.size()) rows_.resize(device + 1);
    if (index >= rows_[device].size()) rows_[device].resize(index + 1);
    return rows_[device][index];
  }

  template <typename Visit>
  void each(Visit visit) const {
    for (std::size_t device = 0; device < rows_.size(); ++device) {
      for (std::size_t index = 0; index < rows_[device].size(); ++index) {
        visit(Stream{static_cast<int>(device), static_cast<int>(index)}, rows_[device][index]);
      }
    }
  }

 private:
  std::vector<std::vector<T>> rows_;
};

}  // namespace foothill
