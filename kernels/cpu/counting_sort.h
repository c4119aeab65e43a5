// Stable counting sorts, for keys that differ in few bits, as ids and categories do.
#pragma once

#include <algorithm>
#include <bit>
#include <mutex>
#include <vector>

#include "kernels/core/key_codec.h"
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/tasks.h"

namespace gpuprim::cpu {

// The bits that tell some keys apart: those of their distance from the least, from `shift` on.
template <class U>
class KeyField {
 public:
  // It stops looking once there are more than `most_bits`.
  KeyField(const KeyCodec<U> codec, const U* keys, uint64_t length, int most_bits) : codec_(codec) {
    const U first_key = least_ = codec.Encode(keys[0]);
    U greatest = first_key;
    U differing = 0;
    std::mutex mutex;
    const auto look = [&](uint64_t, uint64_t first, uint64_t count) {
      U low = first_key;
      U high = first_key;
      U bits = 0;
      for (const U* element = keys + first; element < keys + first + count; ++element) {
        const U key = codec.Encode(*element);
        low = std::min(low, key);
        high = std::max(high, key);
        bits |= key ^ first_key;
      }
      const std::lock_guard lock(mutex);
      least_ = std::min(least_, low);
      greatest = std::max(greatest, high);
      differing |= bits;
      shift_ = differing == 0 ? 0 : std::countr_zero(differing);
      bits_ = static_cast<int>(std::bit_width(static_cast<U>(greatest - least_))) - shift_;
    };
    look(0, 0, std::min<uint64_t>(length, 1024));
    if (bits_ <= most_bits) ForEachTask(length, 1 << 16, look);
  }

  int bits() const { return bits_; }
  uint32_t operator()(U element) const {
    return static_cast<U>(codec_.Encode(element) - least_) >> shift_;
  }
  U Key(uint32_t field) const { return least_ + static_cast<U>(uint64_t{field} << shift_); }

 private:
  KeyCodec<U> codec_;
  U least_;
  int shift_ = 0;
  int bits_ = 0;
};

// Calls move(i, place) for each position, so as to order them by digit(i), which has `bits` bits.
// Gives the place where each digit ends.
template <class Digit, class Move>
std::vector<uint32_t> CountingPass(uint64_t length, int bits, Digit digit, Move move) {
  // Each task has its own counters, which must stay few beside its values.
  const uint64_t tasks = std::clamp<uint64_t>(length >> (bits + 4), 1, ThreadCount());
  const uint64_t step = TaskCount(length, tasks);
  std::vector cursors(tasks, std::vector<uint32_t>((size_t{1} << bits) + 16));  // Lines apart.
  const auto for_each = [&](auto work) {
    ForEachTask(length, step, [&](uint64_t task, uint64_t first, uint64_t count) {
      // Copies, which no store can be thought to change.
      const Digit own_digit = digit;
      const auto own_work = work;
      uint32_t* const next = cursors[task].data();
      for (uint64_t i = first; i < first + count; ++i) own_work(i, next[own_digit(i)]++);
    });
  };
  for_each([](uint64_t, uint32_t) {});
  uint32_t total = 0;
  for (size_t value = 0; value < size_t{1} << bits; ++value) {
    for (auto& cursor : cursors) total += std::exchange(cursor[value], total);
  }
  for_each(move);
  std::vector<uint32_t>& ends = cursors.back();
  ends.resize(size_t{1} << bits);
  return std::move(ends);
}

// The lines that more digits would fill at once do not fit in L2.
constexpr int kMostBitsInPass = 14;
constexpr int kMostCountedBits = 24;

// Calls move(position, place) for each of fewer than 2^32 keys. `scratch` has room for a word each.
template <class U, class Move>
void CountTwice(const KeyField<U> field, const U* keys, uint64_t length, uint64_t* scratch,
                Move move) {
  const int low = field.bits() / 2;
  CountingPass(
      length, low, [=](uint64_t i) { return field(keys[i]) & ((1U << low) - 1); },
      [=](uint64_t i, uint32_t place) {
        scratch[place] = uint64_t{field(keys[i]) >> low} << 32 | i;
      });
  CountingPass(
      length, field.bits() - low, [=](uint64_t i) { return scratch[i] >> 32; },
      [=](uint64_t i, uint32_t place) { move(static_cast<uint32_t>(scratch[i]), place); });
}

}  // namespace gpuprim::cpu
