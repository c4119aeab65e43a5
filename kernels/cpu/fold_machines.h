#pragma once

#include <algorithm>

#include "kernels/cpu/column_machine.h"

namespace gpuprim::cpu {

// What one thread needs to run a user operator on a fold's arrays.
class FoldMachines {
 protected:
  FoldMachines(const expr::Combiner& combiner, const SegmentFoldArgs& args)
      : combiner_(combiner),
        args_(args),
        width_(combiner.width()),
        lift_(combiner.lift, width_),
        combine_(combiner.combine, 2 * width_),
        finish_(combiner.finish, width_) {}

  // Turns `lanes` elements of each input into `width_` columns, which lie `stride` apart. With
  // nowhere to go, they stay in `lift_`.
  void LiftInto(uint64_t first, size_t lanes, Word* to, size_t stride) {
    for (size_t c = 0; c < width_; ++c) lift_.Load(c, args_.inputs[c], first, lanes);
    to == nullptr ? lift_.Run(lanes) : lift_.RunInto(to, stride, lanes);
  }

  // Writes the outputs from `first` on, for what is in the inputs of `finish_`. Gives false if one
  // does not fit.
  bool FinishInto(uint64_t first, size_t lanes) {
    finish_.RunInto({args_.outputs, width_}, first, lanes);
    return std::count(finish_.output(width_), finish_.output(width_) + lanes, 0) == 0;
  }

  const expr::Combiner& combiner_;
  const SegmentFoldArgs& args_;
  const size_t width_;
  ColumnMachine lift_;
  ColumnMachine combine_;
  ColumnMachine finish_;
};

}  // namespace gpuprim::cpu
