// What a job computes, apart from where its arrays are and how they move.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "server/backend/backend.h"
#include "server/engine/job.h"

namespace gpuprim::server {

struct ArrayShape {
  DType type;
  uint64_t length;
  bool times = false;
};

// Elements [first, first + length) of each of a job's arrays, in device memory.
struct Batch {
  uint64_t first = 0;
  uint64_t length = 0;
  absl::InlinedVector<std::byte*, 2> inputs;
  absl::InlinedVector<std::byte*, 2> outputs;
  std::byte* scratch = nullptr;
};

class Operation {
 public:
  // Checks the request against its inputs.
  static absl::StatusOr<std::unique_ptr<Operation>> Create(const Job& job,
                                                           std::span<const ArrayShape> inputs);
  virtual ~Operation() = default;

  // Each output has as many elements as each input.
  virtual std::vector<DType> OutputTypes() const = 0;

  // Whether it can take its arrays as several batches.
  virtual bool divisible() const { return false; }

  virtual uint64_t ScratchBytes(const Kernels&, uint64_t /*length*/) const { return 0; }

  // Batches are not empty. They may run at once, and one may wait for those before it.
  virtual absl::Status Run(Device& device, const Batch& batch, const std::stop_token& stop) = 0;

  // After the last batch.
  virtual absl::Status Finish(JobResult&) { return absl::OkStatus(); }
};

}  // namespace gpuprim::server
