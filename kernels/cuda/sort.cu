// Long arrays go to the sample sort. For the rest: encode the keys, let CUB's stable radix sort
// order them as unsigned integers, and decode. Where different bits share a key (zeros, NaNs,
// true), the input's own are then put back.
#include <thrust/version.h>
#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>
#include <cub/version.cuh>

#include "absl/status/status_macros.h"
#include "kernels/core/elementwise.h"
#include "kernels/core/key_codec.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/sample_sort/sample_sort.h"

static_assert(CUB_VERSION >= 300500,
              "gpuprim needs CCCL 3.5: with CUDA 12, give its folder with -I in CUDAFLAGS");

namespace gpuprim::cuda {
namespace {

using Payload = SortSpec::Payload;

constexpr int kThreads = 256;
constexpr int kItems = 8;

// What is copied before or after the sort. Nothing is copied to null.
template <class U>
struct Copies {
  const U* keys;
  U* to_keys;    // May be the same array.
  Bits payload;  // Positions, if it has no data.
  Bits to_payload;
};

// Calls work(array), with the array as one of unsigned integers.
template <class Work>
__device__ void WithSize(Bits array, Work work) {
  if (array.size == 4) return work(static_cast<uint32_t*>(array.data));
  if (array.size == 8) return work(static_cast<uint64_t*>(array.data));
  if (array.size == 2) return work(static_cast<uint16_t*>(array.data));
  work(static_cast<uint8_t*>(array.data));
}

// Encodes the keys, or else decodes them. Encoding marks in `lost` each shared key that stands for
// other bits than it decodes to.
template <bool kEncodes, class U>
__global__ void __launch_bounds__(kThreads)
    Convert(KeyCodec<U> codec, Copies<U> copies, uint64_t length, uint64_t* lost) {
  const uint64_t first = uint64_t{blockIdx.x} * kThreads * kItems + threadIdx.x;
  const auto each = [&](auto work) {
#pragma unroll
    for (int k = 0; k < kItems; ++k) {
      if (first + k * kThreads < length) work(k, first + k * kThreads);
    }
  };
  U keys[kItems] = {};
  uint64_t payload[kItems] = {};
  if (copies.to_keys != nullptr) each([&](int k, uint64_t i) { keys[k] = copies.keys[i]; });
  if (copies.payload.data == nullptr) {
    each([&](int k, uint64_t i) { payload[k] = i; });
  } else {
    WithSize(copies.payload,
             [&](auto* from) { each([&](int k, uint64_t i) { payload[k] = from[i]; }); });
  }
  if (copies.to_payload.data != nullptr) {
    WithSize(copies.to_payload,
             [&](auto* to) { each([&](int k, uint64_t i) { to[i] = payload[k]; }); });
  }
  if (copies.to_keys == nullptr) return;
  int loses = 0;
  each([&](int k, uint64_t i) {
    const U key = copies.to_keys[i] = kEncodes ? codec.Encode(keys[k]) : codec.Decode(keys[k]);
    if (kEncodes && codec.LosesBits(keys[k])) loses |= key == codec.shared_key(0) ? 1 : 2;
  });
  for (int i = 0; kEncodes && i < codec.shared_key_count(); ++i) {
    if (__syncthreads_or(loses >> i & 1) && threadIdx.x == 0) lost[i] = 1;
  }
}

template <class U>
struct HasKey {
  __device__ bool operator()(U element) const { return codec.Encode(element) == key; }
  KeyCodec<U> codec;
  U key;
};

template <class U>
__global__ void FindFirst(KeyCodec<U> codec, const U* sorted, uint64_t length, U key,
                          uint64_t* first) {
  *first = PartitionPoint(length, [&](uint64_t i) { return codec.Encode(sorted[i]) < key; });
}

// U is the key's width and P the moving payload's, or cub::NullType.
template <class U, class P>
class Sorter {
 public:
  Sorter(const SortSpec& spec, const SortArgs& args, std::byte* scratch)
      : spec_(spec),
        args_(args),
        codec_(spec.order()),
        input_(reinterpret_cast<const U*>(args.keys)),
        output_(reinterpret_cast<U*>(args.sorted_keys)),
        arena_(scratch) {
    // An output serves as one of CUB's two buffers wherever it has the right width. Indices that
    // are widened last leave their output free for keys until then.
    const uint64_t length = args.length;
    const bool indices = spec.payload == Payload::kIndices;
    const size_t homes =
        !indices ? 1 : (spec.payload_size > sizeof(P) ? spec.payload_size / sizeof(U) : 0);
    U* const home = indices ? reinterpret_cast<U*>(args.sorted_payload) : output_;
    for (size_t i = 0; i < 2 && !direct(); ++i) {
      keys_.d_buffers[i] = i < homes ? home + i * length : arena_.Take<U>(length);
    }
    if (kPairs && !direct()) {
      payload_.d_buffers[0] = spec.payload_size == sizeof(P)
                                  ? reinterpret_cast<P*>(args.sorted_payload)
                                  : arena_.Take<P>(length);
      payload_.d_buffers[1] = arena_.Take<P>(length);
    }
    size_t select_bytes = 0;
    RadixSort(nullptr, cub_bytes_, nullptr);
    if (restores()) Select(nullptr, select_bytes, 0, 0, {});
    cub_bytes_ = std::max(cub_bytes_, select_bytes);
    cub_memory_ = arena_.Take<std::byte>(cub_bytes_);
  }

  uint64_t scratch_bytes() const { return arena_.used(); }

  absl::Status Run(Stream stream) {
    const cudaStream_t on = stream.handle;
    uint64_t* const found = stream.mailbox->words;  // Two marks of lost bits, and a position.
    found[0] = found[1] = 0;
    const auto convert = [&](auto kernel, const Copies<U>& copies) {
      if (direct() || (copies.to_keys == nullptr && copies.to_payload.data == nullptr)) return;
      kernel<<<Grid(args_.length, kThreads * kItems), kThreads, 0, on>>>(codec_, copies,
                                                                         args_.length, found);
    };
    const bool indices = spec_.payload == Payload::kIndices;
    const int size = spec_.payload_size;
    const std::byte* const values = spec_.payload == Payload::kValues ? args_.values : nullptr;
    convert(Convert<true, U>, {input_,
                               keys_.Current(),
                               {const_cast<std::byte*>(values), size},
                               {payload_.Current(), sizeof(P)}});
    ABSL_RETURN_IF_ERROR(Check(RadixSort(cub_memory_, cub_bytes_, on), on));
    const bool keys_done = indices || (codec_.is_identity() && keys_.Current() == output_);
    void* const moved = payload_.Current();
    convert(Convert<false, U>,
            {keys_.Current(),
             keys_done ? nullptr : output_,
             {moved, sizeof(P)},
             {!kPairs || moved == args_.sorted_payload ? nullptr : args_.sorted_payload, size}});
    ABSL_RETURN_IF_ERROR(Wait(on));
    if (indices) return absl::OkStatus();
    for (int i = 0; i < codec_.shared_key_count(); ++i) {
      if (found[i] == 0) continue;
      FindFirst<<<1, 1, 0, on>>>(codec_, output_, args_.length, codec_.shared_key(i), found + 2);
      ABSL_RETURN_IF_ERROR(Wait(on));
      ABSL_RETURN_IF_ERROR(Check(Select(cub_memory_, cub_bytes_, i, found[2], stream), on));
      ABSL_RETURN_IF_ERROR(Wait(on));
    }
    return absl::OkStatus();
  }

 private:
  static constexpr bool kPairs = !std::is_same_v<P, cub::NullType>;

  // Whether CUB can read the input and write the output itself.
  bool direct() const {
    return codec_.is_identity() &&
           (!kPairs || (spec_.payload == Payload::kValues && spec_.payload_size == sizeof(P)));
  }
  bool restores() const {
    return codec_.shared_key_count() > 0 && spec_.payload != Payload::kIndices;
  }

  // On failure, lets what was queued finish before the caller frees its memory.
  static absl::Status Check(cudaError_t error, cudaStream_t stream) {
    if (error != cudaSuccess) Wait(stream).IgnoreError();
    return ToStatus(error, "sorting");
  }

  cudaError_t RadixSort(void* memory, size_t& bytes, cudaStream_t stream) {
    using Radix = cub::DeviceRadixSort;
    const uint64_t length = args_.length;
    if constexpr (kPairs) {
      if (direct()) {
        return Radix::SortPairs(
            memory, bytes, input_, output_, reinterpret_cast<const P*>(args_.values),
            reinterpret_cast<P*>(args_.sorted_payload), length, 0, 8 * sizeof(U), stream);
      }
      return Radix::SortPairs(memory, bytes, keys_, payload_, length, 0, 8 * sizeof(U), stream);
    } else if (direct()) {
      return Radix::SortKeys(memory, bytes, input_, output_, length, 0, 8 * sizeof(U), stream);
    } else {
      return Radix::SortKeys(memory, bytes, keys_, length, 0, 8 * sizeof(U), stream);
    }
  }

  cudaError_t Select(void* memory, size_t& bytes, int shared, uint64_t first, Stream stream) {
    return cub::DeviceSelect::If(memory, bytes, input_, output_ + first, stream.words, args_.length,
                                 HasKey<U>{codec_, codec_.shared_key(shared)}, stream.handle);
  }

  SortSpec spec_;
  SortArgs args_;
  KeyCodec<U> codec_;
  const U* input_;
  U* output_;
  Arena arena_;
  cub::DoubleBuffer<U> keys_;
  cub::DoubleBuffer<P> payload_;
  size_t cub_bytes_ = 0;
  std::byte* cub_memory_;
};

template <class F>
auto WithSorter(const SortSpec& spec, const SortArgs& args, std::byte* scratch, F f) {
  // Indices move as 32 bits while they fit, and narrow values as 32 bits too.
  const bool wide =
      spec.payload == Payload::kIndices ? args.length > uint64_t{1} << 32 : spec.payload_size == 8;
  return WithWidth(SizeOf(spec.keys), [&]<class U>(U) {
    if (spec.payload == Payload::kNone) return f(Sorter<U, cub::NullType>(spec, args, scratch));
    if (wide) return f(Sorter<U, uint64_t>(spec, args, scratch));
    return f(Sorter<U, uint32_t>(spec, args, scratch));
  });
}

// Below this, the sample sort's fixed costs outweigh the passes that it saves, for awkward keys.
uint64_t ShortestSampleSort(const SortSpec& spec) {
  if (spec.payload == Payload::kNone) return SizeOf(spec.keys) == 8 ? 1 << 22 : 1 << 23;
  return SizeOf(spec.keys) == 8 ? 1 << 21 : 1 << 22;
}

}  // namespace

// Enough for any shorter array too, whichever way that goes.
uint64_t SortScratchBytes(const SortSpec& spec, uint64_t length) {
  uint64_t bytes = 0;
  if (length >= ShortestSampleSort(spec) && CanSampleSort(spec)) {
    bytes = SampleSortScratchBytes(spec, std::min(length, kLongestSampleSort));
    if (length <= kLongestSampleSort) length = ShortestSampleSort(spec);
  }
  return std::max(bytes, WithSorter(spec, {.length = length}, nullptr,
                                    [](const auto& sorter) { return sorter.scratch_bytes(); }));
}

absl::Status Sort(Stream stream, const SortSpec& spec, const SortArgs& args, std::byte* scratch) {
  if (args.length >= ShortestSampleSort(spec) && args.length <= kLongestSampleSort &&
      CanSampleSort(spec)) {
    return SampleSort(stream, spec, args, scratch);
  }
  return WithSorter(spec, args, scratch, [&](auto sorter) { return sorter.Run(stream); });
}

int CubVersion() { return CUB_VERSION; }
int ThrustVersion() { return THRUST_VERSION; }
std::vector<int> Architectures() { return {__CUDA_ARCH_LIST__}; }

}  // namespace gpuprim::cuda
