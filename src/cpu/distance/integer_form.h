// Squared distances between rows rounded to 16-bit integers, at two terms a lane. They are good to
// three or four digits of the norms, which is no distance, but enough to screen neighbours.
#pragma once

#include <utility>

#include "cpu/distance/centre.h"
#include "cpu/distance/register_tiles.h"

namespace calipers::cpu::CALIPERS_ISA {

class IntegerForm {
 public:
  // An estimate is off from the rounded rows' D^2 by under this share of |x|^2 + |y|^2.
  static constexpr float kArithmeticError = 0x1p-19F;
  // A row shorter than this is rounded to zero.
  static constexpr float kLeastLength = 0x1p-40F;

  // Whether they can be used, and on this processor beat floats.
  static bool Suits(const Pairs& pairs);

  IntegerForm(Arena& arena, const Pairs& pairs, const Centre<float>& centre, int block_rows,
              int block_columns);

  // Rounding moves a centred row by under this share of its length.
  float Displacement() const;

  // Whether few enough pairs are so close that rounding hides their order.
  bool Resolves() const;

  // Forgets the rows that it has coded.
  void Reset() { x_.coded = y_.coded = {}; }

  void Encode(const Matrix& x, int rows, const Matrix& y, int columns);

  // Writes a strip's estimates as a StripTask would. False, with nothing written, if some row is
  // too long or not finite.
  bool EstimateStrip(int row, int rows, float* sums, int64_t stride) const;

  // Squared, and padded to whole vectors.
  const float* x_norms() const { return x_.norms; }
  const float* y_norms() const { return y_.norms; }

 private:
  struct CodedRows {
    CodedRows(Arena& arena, int64_t rows, int64_t stride);

    std::pair<Matrix, int> coded;
    float* codes;  // Two in the bits of each float.
    float* units;  // What a code of 1 stands for.
    float* norms;
  };

  // At most a vector's worth of rows.
  void EncodeRows(const Matrix& points, int rows, float* codes, float* units, float* norms) const;

  const Centre<float>& centre_;
  int depth_;
  int coded_depth_;
  int stride_;  // Of rows of codes.
  bool normalises_;
  float* fetched_;
  float* unpacked_;
  CodedRows x_;
  CodedRows y_;  // In panels.
  bool sound_columns_ = false;
};

}  // namespace calipers::cpu::CALIPERS_ISA
