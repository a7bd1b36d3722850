// calipers.hpp: one-call forms, a plan that owns itself, and exceptions.

#include <calipers/calipers.hpp>
#include <cstdlib>
#include <iostream>
#include <vector>

namespace {

using calipers::View;
using Floats = std::vector<float>;
using Integers = std::vector<int64_t>;

void Expect(bool holds, const char* what) {
  std::cout << (holds ? "ok: " : "FAILED: ") << what << '\n';
  if (!holds) std::exit(EXIT_FAILURE);
}

const Floats kPoints = {0, 0, 3, 4, 3, 5, -6, -8};

void OneCallForms() {
  const auto points = View(kPoints.data(), {4, 2});
  Floats distances(4);
  Integers indices(4);
  calipers::Knn(points, points, View(distances.data(), {4, 1}), View(indices.data(), {4, 1}),
                calipers::kEuclidean, /*exclude_self=*/true);
  Expect(distances == Floats{5, 1, 1, 10} && indices == Integers{1, 2, 1, 0}, "nearest others");

  float to_origin[4], from_origin = 0;
  int64_t origin_indices[4], nearest = 0;
  calipers::Chamfer(points, View(kPoints.data(), {1, 2}), View(to_origin, {4, 1}),
                    View(origin_indices, {4, 1}), View(&from_origin, {1, 1}),
                    View(&nearest, {1, 1}));
  Expect(to_origin[1] == 25 && from_origin == 0, "Chamfer's squared distances, both ways");

  Floats condensed(6);
  calipers::Pdist(points, View(condensed.data(), {6}), calipers::Minkowski(1));
  Expect(condensed == Floats{7, 8, 14, 1, 21, 22}, "Manhattan distances of all pairs");

  Integers values = {7, -7, INT64_MAX};
  const int64_t two = 2;
  const auto in_place = View(values.data(), {3});
  calipers::Div(in_place, View(&two, {}), in_place, CALIPERS_ROUND_FLOOR);
  Expect(values == Integers{3, -4, INT64_MAX / 2}, "floor division in place");
}

void AReusedPlan() {
  Floats row(4);
  const auto x = View(kPoints.data(), {1, 2});
  const auto y = View(kPoints.data(), {4, 2});
  const auto out = View(row.data(), {1, 4});
  calipers::Plan plan(calipers_plan_cdist, nullptr, &x, &y, calipers::kSquaredEuclidean, &out);
  std::vector<std::byte> workspace(plan.WorkspaceSize());
  Floats firsts;
  for (size_t query = 0; query < 4; ++query) {
    plan.Bind(&kPoints[2 * query], kPoints.data(), row.data());
    plan.Run(workspace.data(), workspace.size());
    firsts.push_back(row[0]);
  }
  Expect(firsts == Floats{0, 25, 34, 100}, "one plan for many queries");
}

void AnError() {
  Floats out(16);
  const auto points = View(kPoints.data(), {4, 2});
  try {
    calipers::Cdist(points, points, View(out.data(), {4, 4}), calipers::Minkowski(-1));
    Expect(false, "a negative p is refused");
  } catch (const calipers::Error& error) {
    Expect(error.status() == CALIPERS_BAD_VALUE, error.what());
  }
}

}  // namespace

int main() {
  OneCallForms();
  AReusedPlan();
  AnError();
}
