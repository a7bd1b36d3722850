// Reductions through the C API, in guarded memory. The Python tests check their bounds on awkward
// data.

#include "distance_reference.h"
#include "ways.h"

namespace calipers::test {
namespace {

class CpuReductions : public OnEachInstructionSet {};
ON_EACH_INSTRUCTION_SET(CpuReductions);

template <class T>
struct Sum {
  Sum(calipers_reduction_kind given_kind, int64_t m, int64_t n, int64_t depth, int64_t width,
      int64_t scales)
      : kind(given_kind),
        x(Points<T>(m, depth, 1)),
        y(Points<T>(n, depth, 2)),
        values(Points<T>(n, width, 3)),
        grad(Points<T>(m, width, 4)),
        scale({scales}) {
    std::ranges::fill(scale.values(), kind == CALIPERS_LOGSUMEXP ? 8 : 0.25);
  }

  // The result, and the gradients of x, y, the values and the scale.
  std::vector<Array<T>> Run() const {
    const calipers_reduction sum = {x.get(), y.get(), values.get(), scale.get(),
                                    nullptr, nullptr, kind,         kSquaredEuclidean};
    std::vector<Array<T>> found;
    for (const Array<T>* like : {&grad, &x, &y, &values})
      found.emplace_back(Shape{like->size(0), like->size(1)});
    found.emplace_back(Shape{scale.size(0)});
    Compute(calipers_plan_reduction, &sum, found[0].get());
    Compute(calipers_plan_reduction_backward, &sum, grad.get(), found[0].get(), found[1].get(),
            found[2].get(), found[3].get(), found[4].get());
    return found;
  }

  // The same from the definitions. With a Gaussian of lengthscale 1/4, both have terms of
  // exp(-8 r^2).
  std::vector<std::vector<long double>> Exactly() const {
    std::vector<std::vector<long double>> exact;
    for (const Array<T>* like : {&grad, &x, &y, &values, &scale})
      exact.emplace_back(like->values().size());
    const bool in_logs = kind == CALIPERS_LOGSUMEXP;
    const int64_t depth = x.size(1), width = values.size(1);
    for (int64_t i = 0; i < x.size(0); ++i) {
      const auto term = [&](int64_t j) {
        long double exponent = in_logs ? values[j][0] : 0;
        for (int64_t k = 0; k < depth; ++k) exponent -= 8 * std::pow(0.0L + x[i][k] - y[j][k], 2);
        return std::exp(exponent);
      };
      long double total = 0;
      for (int64_t j = 0; j < y.size(0); ++j) total += term(j);
      if (in_logs) exact[0][i] = std::log(total);
      for (int64_t j = 0; j < y.size(0); ++j) {
        const long double share = term(j) / (in_logs ? total : 1);
        long double pull = 0;
        for (int64_t c = 0; c < width; ++c) {
          if (!in_logs) exact[0][i * width + c] += share * values[j][c];
          exact[3][j * width + c] += share * grad[i][c];
          pull += share * grad[i][c] * (in_logs ? 1 : values[j][c]);
        }
        for (int64_t k = 0; k < depth; ++k) {
          const long double gap = 0.0L + x[i][k] - y[j][k];
          exact[1][i * depth + k] -= 16 * pull * gap;
          exact[2][j * depth + k] += 16 * pull * gap;
          exact[4][scale.size(0) == 1 ? 0 : k] += (in_logs ? -1 : 64) * pull * gap * gap;
        }
      }
    }
    return exact;
  }

  calipers_reduction_kind kind;
  Array<T> x, y, values, grad, scale;
};

template <class T>
void ExpectRightOnEachRoute(const Sum<T>& sum) {
  const auto exact = sum.Exactly();
  for (const char* ways : {"single pairs", "direct, merged, pair lanes", "tree, column lanes"}) {
    SCOPED_TRACE(ways);
    const ForcedRoute route(ways);
    const auto found = sum.Run();
    for (size_t part = 0; part < found.size(); ++part) {
      long double size = 1;
      for (const long double value : exact[part]) size = std::max(size, std::abs(value));
      for (size_t at = 0; at < exact[part].size(); ++at) {
        ASSERT_NEAR(found[part].values()[at], exact[part][at],
                    (sizeof(T) == 4 ? 1e-4 : 1e-12) * size)
            << "part " << part << " at " << at;
      }
    }
  }
}

TEST_P(CpuReductions, MatchTheirDefinitionsAroundEveryEdge) {
  for (const auto& [m, n] : {std::pair(1, 513), {5, 600}, {121, 515}, {17, 1030}}) {
    ExpectRightOnEachRoute(Sum<float>(CALIPERS_GAUSSIAN, m + 128, n, 3, 7, 3));
    ExpectRightOnEachRoute(Sum<double>(CALIPERS_GAUSSIAN, m + 128, n, 2, 1, 1));
    ExpectRightOnEachRoute(Sum<float>(CALIPERS_LOGSUMEXP, m, n, 2, 1, 1));
  }
}

TEST_P(CpuReductions, AreTheSameForEveryThreadCount) {
  for (const auto& [ways, m, n, depth] : {std::tuple("tree, skipped", 2100, 2100, 2),
                                          {"merged, mirrored", 30, 9000, 5},
                                          {"direct, mirrored", 1500, 700, 12},
                                          {"product, mirrored", 300, 300, 70}}) {
    for (const auto kind : {CALIPERS_MATERN52, CALIPERS_LOGSUMEXP}) {
      const Sum<float> sum(kind, m, n, depth, 1, 1);
      if (kind == CALIPERS_MATERN52) sum.scale.values()[0] = depth == 2 ? 0.05 : 5;
      const ExpectedWays expected(ways);
      Check(calipers_set_num_threads(1));
      const auto alone = sum.Run();
      Check(calipers_set_num_threads(3));
      EXPECT_TRUE(std::ranges::equal(sum.Run(), alone, &Array<float>::SameBits)) << ways;
    }
  }
}

TEST_P(CpuReductions, HaveOneCallInCpp) {
  const float x[] = {0, 0}, y[] = {3, 4, 0, 0}, v[] = {2, 1};
  float out = 0;
  api::KernelMatmul(api::View(x, {1, 2}), api::View(y, {2, 2}), api::View(v, {2, 1}),
                    api::View(&out, {1, 1}), CALIPERS_LAPLACE, 5);
  EXPECT_FLOAT_EQ(out, 2 * std::exp(-1.0F) + 1);
  api::LogSumExp(api::View(x, {1, 2}), api::View(y, {2, 2}), nullptr, api::View(&out, {1, 1}),
                 0.04);
  EXPECT_FLOAT_EQ(out, std::log(std::exp(-1.0F) + 1));
}

}  // namespace
}  // namespace calipers::test
