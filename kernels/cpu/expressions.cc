// Map, and reduce and scan with a user operator. The fixed order's tree is walked a level at a
// time, so that the operator always runs on columns.
#include <atomic>
#include <bit>
#include <vector>

#include "kernels/cpu/column_machine.h"
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/fold_machines.h"
#include "kernels/cpu/narrow_program.h"
#include "kernels/cpu/sweeps.h"
#include "kernels/cpu/tasks.h"
#include "kernels/cpu/tile_tree.h"

namespace gpuprim::cpu {
namespace {

using expr::Tuple;

constexpr size_t kLanes = ColumnMachine::kLanes;
constexpr uint64_t kTile = TileTree::kLength;
constexpr uint64_t kStep = 16 * kTile;

// Holds tuples in columns, and combines and finishes them in batches. For one thread.
class Folder : FoldMachines {
 public:
  Folder(const expr::Combiner& combiner, const SegmentFoldArgs& args, size_t capacity)
      : FoldMachines(combiner, args),
        spare_(capacity),
        stride_(capacity + 16),
        items_(std::make_unique_for_overwrite<Word[]>(stride_ * width_)) {
    Set(empty(), combiner.empty.value_or(Tuple()));
    Set(initial(), combiner.initial.value_or(Tuple()));
  }

  Tuple Get(size_t i) const {
    Tuple tuple = {};
    for (size_t c = 0; c < width_; ++c) tuple[c] = items_[c * stride_ + i];
    return tuple;
  }
  void Set(size_t i, const Tuple& tuple) {
    for (size_t c = 0; c < width_; ++c) items_[c * stride_ + i] = tuple[c];
  }

  // Fills the items from the input arrays.
  void Lift(uint64_t first, size_t count) {
    for (size_t at = 0; at < count; at += kLanes) {
      LiftInto(first + at, std::min(kLanes, count - at), &items_[at], stride_);
    }
  }

  // Turns each run of items into its prefixes, or only its last. One run may go on from `before`.
  void Scan(std::span<const Span> runs, bool last_only, const Tuple* before = nullptr) {
    uint64_t longest = 0;
    for (const Span& run : runs) longest = std::max(longest, run.length);
    const auto level = [&](auto sweep) {
      for (const Span& run : runs) {
        sweep(run.length,
              [&](size_t left, size_t right) { Combine(run.start + left, run.start + right); });
      }
      Flush();
    };
    size_t half = 1;
    for (; 2 * half <= longest; half *= 2) {
      level([half](size_t length, auto combine) { SweepLevelUp(length, half, combine); });
    }
    if (before != nullptr) {
      Set(this->before(), *before);
      for (size_t end = 1; end <= longest; end *= 2) Combine(this->before(), end - 1);
      Flush();
    }
    while ((half /= 2) != 0) {
      level([=](size_t length, auto combine) { SweepLevelDown(length, half, last_only, combine); });
    }
  }

  // Whole segments of up to a tile, from `first` on. Gives the first that it left.
  uint64_t FoldShort(uint64_t first, uint64_t end) {
    const uint64_t origin = args_.segments.Start(first);
    runs_.clear();
    for (uint64_t i = first; i < end && runs_.size() < spare_; ++i) {
      const Span segment = args_.segments[i];
      if (segment.start + segment.length - origin > spare_) break;
      runs_.push_back({segment.start - origin, segment.length});
    }
    Lift(origin, runs_.back().start + runs_.back().length);
    Scan(runs_, reduces());
    sources_.clear();
    for (const Span& run : runs_) ListSources(run, empty());
    Finish(reduces() ? first : origin);
    return first + runs_.size();
  }

  // A tile or tail of a longer segment, whose outputs go from `at` on. `after` ends a whole tile.
  void FoldPart(Span part, const Tuple* before, const Tuple* after, uint64_t at) {
    const Span run = {0, part.length};
    Lift(part.start, part.length);
    Scan({&run, 1}, reduces(), before);
    if (after != nullptr) Set(kTile - 1, *after);
    sources_.clear();
    ListSources(run, before != nullptr ? this->before() : empty());
    Finish(at);
  }

  bool fits() const { return fits_; }

 private:
  size_t empty() const { return spare_; }
  size_t initial() const { return spare_ + 1; }
  size_t before() const { return spare_ + 2; }
  bool reduces() const { return args_.kind == FoldKind::kReduce; }

  // The item that each of a run's outputs comes from. `opening` stands for none of its values.
  void ListSources(Span run, size_t opening) {
    if (reduces())
      return sources_.push_back(run.length == 0 ? opening : run.start + run.length - 1);
    const size_t shift = args_.kind == FoldKind::kExclusiveScan;
    for (size_t i = 0; i < run.length; ++i) {
      sources_.push_back(i < shift ? opening : run.start + i - shift);
    }
  }

  void Finish(uint64_t first_output) {
    if (combiner_.initial) {
      for (size_t source : sources_) {
        if (source != empty()) Combine(initial(), source);
      }
      Flush();
    }
    for (size_t at = 0; at < sources_.size(); at += kLanes) {
      const size_t lanes = std::min(kLanes, sources_.size() - at);
      for (size_t c = 0; c < width_; ++c) Gather(c, &sources_[at], lanes, finish_.input(c));
      fits_ &= FinishInto(first_output + at, lanes);
    }
  }

  // It happens by the next Flush.
  void Combine(size_t left, size_t right) {
    lefts_[pending_] = left;
    rights_[pending_] = right;
    if (++pending_ == kLanes) Flush();
  }

  void Flush() {
    const size_t lanes = std::exchange(pending_, 0);
    if (lanes == 0) return;
    for (size_t c = 0; c < width_; ++c) {
      Gather(c, lefts_, lanes, combine_.input(c));
      Gather(c, rights_, lanes, combine_.input(width_ + c));
    }
    combine_.Run(lanes);
    for (size_t c = 0; c < width_; ++c) {
      const Word* const from = combine_.output(c);
      Word* const to = &items_[c * stride_];
      for (size_t i = 0; i < lanes; ++i) to[rights_[i]] = from[i];
    }
  }

  void Gather(size_t column, const uint32_t* places, size_t count, Word* to) const {
    const Word* const from = &items_[column * stride_];
    for (size_t i = 0; i < count; ++i) to[i] = from[places[i]];
  }

  const size_t spare_;  // The capacity, and so the first of the items that hold no input.
  const size_t stride_;
  const std::unique_ptr<Word[]> items_;
  std::vector<Span> runs_;
  std::vector<uint32_t> sources_;
  uint32_t lefts_[kLanes];
  uint32_t rights_[kLanes];
  uint32_t pending_ = 0;
  bool fits_ = true;
};

// Totals the whole tiles, scans those totals, and then goes on from them in each tile.
bool FoldLong(const expr::Combiner& combiner, const SegmentFoldArgs& args, uint64_t index) {
  const Span segment = args.segments[index];
  const Span tiles = {0, segment.length / kTile};
  Folder totals(combiner, args, tiles.length);
  ForEachTask(tiles.length, kStep / kTile, [&](uint64_t, uint64_t first, uint64_t count) {
    TileTree tree(combiner, args);
    for (uint64_t tile = first; tile < first + count; ++tile) {
      totals.Set(tile, tree.Total(segment.start + tile * kTile));
    }
  });
  const bool reduces = args.kind == FoldKind::kReduce;
  totals.Scan({&tiles, 1}, reduces);

  // The first tile goes on from nothing, and the tail is short.
  Folder folder(combiner, args, kTile);
  const Tuple first_total = totals.Get(0);
  if (!reduces) folder.FoldPart({segment.start, kTile}, nullptr, &first_total, segment.start);
  const Tuple all_tiles = totals.Get(tiles.length - 1);
  const Span tail = {segment.start + tiles.length * kTile, segment.length % kTile};
  folder.FoldPart(tail, &all_tiles, nullptr, reduces ? index : tail.start);

  std::atomic<bool> fits = folder.fits();
  ForEachTask(
      reduces ? 0 : tiles.length - 1, kStep / kTile, [&](uint64_t, uint64_t first, uint64_t count) {
        TileTree tree(combiner, args);
        for (uint64_t tile = first + 1; tile <= first + count; ++tile) {
          if (!tree.Scan(segment.start + tile * kTile, totals.Get(tile - 1), totals.Get(tile)))
            fits = false;
        }
      });
  return fits;
}

}  // namespace

absl::StatusOr<bool> CpuKernels::FoldSegments(const expr::Combiner& combiner,
                                              const SegmentFoldArgs& args, std::byte*) {
  std::atomic<bool> fits = true;
  ForEachShare(args.segments, [&](uint64_t i, uint64_t end) {
    Folder folder(combiner, args, kTile);
    while (i < end) {
      if (args.segments[i].length <= kTile) {
        i = folder.FoldShort(i, end);
      } else if (!FoldLong(combiner, args, i++)) {
        fits = false;
      }
    }
    if (!folder.fits()) fits = false;
  });
  return fits.load();
}

absl::Status CpuKernels::Map(const expr::Program& program, std::span<const MapInput> inputs,
                             std::span<std::byte* const> outputs, uint64_t length) {
  std::vector<size_t> varying;
  for (const expr::Node& node : program.nodes) {
    if (node.code == expr::Code::kInput && !inputs[node.value].repeats)
      varying.push_back(node.value);
  }
  const NarrowProgram narrow = Narrowed(program);
  const std::vector<void*> arrays(outputs.begin(), outputs.end());
  ForEachTask(length, kStep, [&](uint64_t, uint64_t first, uint64_t count) {
    ColumnMachine machine(narrow.program, inputs.size(), narrow.lane_size);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].repeats)
        machine.Fill(i, LoadBits(inputs[i].data, SizeOf(program.input_types[i]), 0));
    }
    for (uint64_t at = first; at < first + count; at += machine.lanes()) {
      const size_t lanes = std::min(machine.lanes(), first + count - at);
      for (size_t i : varying) machine.Load(i, inputs[i].data, at, lanes);
      machine.RunInto(arrays, at, lanes);
    }
  });
  return absl::OkStatus();
}

}  // namespace gpuprim::cpu
