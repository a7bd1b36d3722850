// Squared distances or inner products of rows that are rounded to 16-bit integers, at two terms a
// lane. They are good to three or four digits of the norms, which is enough to screen neighbours.
#pragma once

#include <utility>

#include "cpu/pairs/centre.h"
#include "cpu/pairs/micro/strips.h"

namespace calipers::cpu::CALIPERS_ISA {

class IntegerForm {
 public:
  // Whether the pairs allow it, and on this processor it beats floats.
  static bool Suits(const Pairs& pairs);

  IntegerForm(const Pairs& pairs, const Centre<float>& centre, int x_rows, int y_rows,
              Arena& arena);

  int depth() const { return depth_; }
  Blur<float> blur() const;

  // Forgets the rows that it has coded, as the centre is new. Returns whether few enough pairs are
  // so close that rounding hides their order.
  bool Restart();

  void Encode(const Matrix& x, int x_rows, const Matrix& y, int y_rows);

  // Writes a strip's estimates as a StripTask would. Its norms must be far from overflowing.
  void EstimateStrip(int row, int rows, float* sums, int64_t stride) const;

  // Norms are squared, and padded to whole vectors.
  const float* x_norms() const { return x_.norms; }
  const float* y_norms() const { return y_.norms; }

 private:
  struct CodedRows {
    CodedRows(Arena& arena, int64_t rows, int64_t stride);

    std::pair<Matrix, int> coded;
    float* codes;  // Each float holds two in its bits.
    float* steps;  // A code of 1 stands for this.
    float* norms;
  };

  // Takes at most a vector's worth of rows.
  void EncodeRows(const Matrix& points, int rows, float* codes, float* steps, float* norms) const;

  const Centre<float>& centre_;
  int depth_;
  int coded_depth_;
  int stride_;  // Rows of codes lie this far apart.
  bool of_differences_;
  Packer<float> packer_;
  float* fetched_;
  float* unpacked_;
  CodedRows x_;
  CodedRows y_;  // Its codes are in panels.
};

}  // namespace calipers::cpu::CALIPERS_ISA
