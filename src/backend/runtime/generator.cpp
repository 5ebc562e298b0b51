#include "backend/runtime/generator.h"

#include <ATen/CPUGeneratorImpl.h>

#include <array>
#include <cstring>

#include "backend/aten.h"
#include "backend/runtime/contents.h"
#include "backend/runtime/device.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

constexpr std::uint64_t kOffsetStep = 4;  // programs expect a multiple of Philox's four words

// A seed and an offset, as on the device; that is also the layout of its state.
struct Generator final : c10::GeneratorImpl {
  explicit Generator(int device) : GeneratorImpl(npu(device), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

  void set_current_seed(std::uint64_t seed) override { state = {seed, 0}; }
  std::uint64_t current_seed() const override { return state[0]; }
  void set_offset(std::uint64_t offset) override { state[1] = offset; }
  std::uint64_t get_offset() const override { return state[1]; }
  std::uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom(true));
    return current_seed();
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase bytes = at::detail::empty_cpu({sizeof(state)}, at::kByte);
    std::memcpy(bytes.data_ptr(), state.data(), sizeof(state));
    return bytes.getIntrusivePtr();
  }
  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof(state), "An NPU's RNG state has ", sizeof(state), " bytes, but got ",
                bytes.numel());
    std::memcpy(state.data(), bytes.data(), sizeof(state));
  }

  Generator* clone_impl() const override {
    auto* copy = new Generator(device().index());
    copy->state = state;
    return copy;
  }

  std::array<std::uint64_t, 2> state{c10::default_rng_seed_val, 0};
};

// SplitMix64's finaliser.
std::uint64_t mix(std::uint64_t value) {
  value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27U)) * 0x94d049bb133111eb;
  return value ^ (value >> 31U);
}

}  // namespace

at::Generator new_generator(int device) { return at::make_generator<Generator>(checked_device(device)); }

const at::Generator& default_generator(int device) {
  static const auto* defaults = [] {
    auto* all = new std::vector<at::Generator>;
    for (int index = 0; index < machine().settings().devices; ++index)
      all->emplace_back(at::make_generator<Generator>(index)).seed();
    return all;
  }();
  return defaults->at(device < 0 ? current_device() : device);
}

at::Generator draw(const std::optional<at::Generator>& generator, int device) {
  const at::Generator& source = generator && generator->defined() ? *generator : default_generator(device);
  TORCH_CHECK(source.device().type() == kNpu, "Expected a 'npu' device type for generator but found '",
              source.device().type(), "'");
  Generator& own = *source.get<Generator>();
  const std::lock_guard lock(own.mutex_);
  const auto [seed, offset] = own.state;
  if (!is_tracing() && !in_trial()) own.state[1] += kOffsetStep;

  thread_local at::Generator host = at::detail::createCPUGenerator();
  host.set_current_seed(offset == 0 ? seed : mix(mix(seed) + offset));
  return host;
}

}  // namespace foothill
