// The C API's searches.

#include "capi/translate.h"
#include "ops/farthest_points.h"
#include "ops/index.h"
#include "ops/neighbours.h"
#include "ops/radius.h"

using namespace calipers;
using namespace calipers::capi;

namespace {

// Holds the tensors that a Search refers to.
class ImportedSearch {
 public:
  explicit ImportedSearch(const calipers_search& given)
      : given_(given),
        x_(Import(given.x, "x")),
        y_(Import(given.y, "y")),
        x_lengths_(given.x_lengths, "x_lengths"),
        y_lengths_(given.y_lengths, "y_lengths"),
        mask_(given.mask, "mask"),
        index_(given.index, "index") {}
  explicit ImportedSearch(const calipers_search* given)
      : ImportedSearch(Dereference(given, "search")) {}

  Search get() const {
    return {x_,
            y_,
            x_lengths_.get(),
            y_lengths_.get(),
            ImportMetric(given_.metric),
            given_.exclude_self != 0,
            given_.self_offset,
            mask_.get(),
            index_.get()};
  }

 private:
  calipers_search given_;
  Tensor x_, y_;
  OptionalTensor x_lengths_, y_lengths_, mask_, index_;
};

}  // namespace

calipers_status calipers_infer_knn(const calipers_tensor* x, const calipers_tensor* y, int64_t k,
                                   calipers_tensor* distances) {
  return Guard("knn", [&] { Export(InferKnn(Import(x, "x"), Import(y, "y"), k), distances); });
}

calipers_status calipers_plan_knn(const calipers_context* context, const calipers_tensor* x,
                                  const calipers_tensor* y, const calipers_tensor* x_lengths,
                                  const calipers_tensor* y_lengths, calipers_metric metric,
                                  int exclude_self, const calipers_tensor* distances,
                                  const calipers_tensor* indices, calipers_plan** plan) {
  return GuardPlan("knn", plan, [&] {
    const ImportedSearch imported(
        {x, y, x_lengths, y_lengths, nullptr, nullptr, metric, exclude_self, 0});
    const Search search = imported.get();
    if (exclude_self) {
      CheckPoints(search.x, search.y);
      const int64_t m = search.x.shape.FromBack(1), n = search.y.shape.FromBack(1);
      Require(m == n, Status::kBadShape, "exclude_self needs sets of one size, but x has ", m,
              " points and y has ", n);
    }
    return PlanKnn(Import(context), search, false,
                   {Import(distances, "distances"), Import(indices, "indices")});
  });
}

calipers_status calipers_plan_search_knn(const calipers_context* context,
                                         const calipers_search* search,
                                         const calipers_tensor* distances,
                                         const calipers_tensor* indices, calipers_plan** plan) {
  return GuardPlan("knn", plan, [&] {
    return PlanKnn(Import(context), ImportedSearch(search).get(), true,
                   {Import(distances, "distances"), Import(indices, "indices")});
  });
}

calipers_status calipers_plan_chamfer(const calipers_context* context, const calipers_tensor* x,
                                      const calipers_tensor* y, const calipers_tensor* x_lengths,
                                      const calipers_tensor* y_lengths, calipers_metric metric,
                                      const calipers_tensor* x_distances,
                                      const calipers_tensor* x_indices,
                                      const calipers_tensor* y_distances,
                                      const calipers_tensor* y_indices, calipers_plan** plan) {
  return GuardPlan("chamfer", plan, [&] {
    return PlanChamfer(
        Import(context),
        ImportedSearch({x, y, x_lengths, y_lengths, nullptr, nullptr, metric, 0, 0}).get(),
        {Import(x_distances, "x_distances"), Import(x_indices, "x_indices")},
        {Import(y_distances, "y_distances"), Import(y_indices, "y_indices")});
  });
}

calipers_status calipers_plan_knn_backward(const calipers_context* context,
                                           const calipers_tensor* grad, const calipers_tensor* x,
                                           const calipers_tensor* y, calipers_metric metric,
                                           const calipers_tensor* indices,
                                           const calipers_tensor* grad_x,
                                           const calipers_tensor* grad_y, calipers_plan** plan) {
  return GuardPlan("knn_backward", plan, [&] {
    return PlanKnnBackward(Import(context), Import(x, "x"), Import(y, "y"), ImportMetric(metric),
                           {Import(grad, "grad"), Import(indices, "indices")},
                           OptionalTensor(grad_x, "grad_x").get(),
                           OptionalTensor(grad_y, "grad_y").get());
  });
}

calipers_status calipers_infer_index(const calipers_tensor* y, calipers_metric metric,
                                     calipers_tensor* index) {
  return Guard("index", [&] { Export(InferIndex(Import(y, "y"), ImportMetric(metric)), index); });
}

calipers_status calipers_plan_index(const calipers_context* context, const calipers_tensor* y,
                                    calipers_metric metric, const calipers_tensor* index,
                                    calipers_plan** plan) {
  return GuardPlan("index", plan, [&] {
    return PlanIndex(Import(context), Import(y, "y"), ImportMetric(metric), Import(index, "index"));
  });
}

calipers_status calipers_infer_radius(const calipers_tensor* x, const calipers_tensor* y,
                                      calipers_tensor* offsets) {
  return Guard("radius", [&] { Export(InferRadius(Import(x, "x"), Import(y, "y")), offsets); });
}

calipers_status calipers_plan_radius_count(const calipers_context* context,
                                           const calipers_search* search, double r,
                                           int64_t max_neighbours, const calipers_tensor* offsets,
                                           const calipers_tensor* distances,
                                           const calipers_tensor* indices, calipers_plan** plan) {
  return GuardPlan("radius", plan, [&] {
    return PlanRadiusCount(Import(context), ImportedSearch(search).get(), {r, max_neighbours},
                           Import(offsets, "offsets"), OptionalTensor(distances, "distances").get(),
                           OptionalTensor(indices, "indices").get());
  });
}

calipers_status calipers_plan_radius(const calipers_context* context, const calipers_search* search,
                                     double r, int64_t max_neighbours,
                                     const calipers_tensor* offsets,
                                     const calipers_tensor* distances,
                                     const calipers_tensor* indices, calipers_plan** plan) {
  return GuardPlan("radius", plan, [&] {
    return PlanRadius(Import(context), ImportedSearch(search).get(), {r, max_neighbours},
                      Import(offsets, "offsets"),
                      {Import(distances, "distances"), Import(indices, "indices")});
  });
}

calipers_status calipers_plan_radius_backward(const calipers_context* context,
                                              const calipers_tensor* grad, const calipers_tensor* x,
                                              const calipers_tensor* y, calipers_metric metric,
                                              const calipers_tensor* offsets,
                                              const calipers_tensor* indices,
                                              const calipers_tensor* grad_x,
                                              const calipers_tensor* grad_y, calipers_plan** plan) {
  return GuardPlan("radius_backward", plan, [&] {
    return PlanRadiusBackward(
        Import(context), Import(x, "x"), Import(y, "y"), ImportMetric(metric),
        Import(offsets, "offsets"), {Import(grad, "grad"), Import(indices, "indices")},
        OptionalTensor(grad_x, "grad_x").get(), OptionalTensor(grad_y, "grad_y").get());
  });
}

calipers_status calipers_infer_farthest_points(const calipers_tensor* x, int64_t k,
                                               calipers_tensor* indices) {
  return Guard("farthest_points", [&] { Export(InferFarthestPoints(Import(x, "x"), k), indices); });
}

calipers_status calipers_plan_farthest_points(
    const calipers_context* context, const calipers_tensor* x, const calipers_tensor* lengths,
    calipers_metric metric, int64_t start, const calipers_tensor* indices, calipers_plan** plan) {
  return GuardPlan("farthest_points", plan, [&] {
    return PlanFarthestPoints(Import(context), Import(x, "x"),
                              OptionalTensor(lengths, "lengths").get(), ImportMetric(metric), start,
                              Import(indices, "indices"));
  });
}
