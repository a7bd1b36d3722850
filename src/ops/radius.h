// The search for all points within a radius, and its gradient.
#pragma once

#include "ops/search.h"

namespace calipers {

struct Ball {
  double radius;
  int64_t max_neighbours;  // There is no limit if it is negative.
};

// Gives the offsets.
Tensor InferRadius(const Tensor& x, const Tensor& y);

// Writes the offsets, and the lists too if they are given and all fit.
Plan PlanRadiusCount(const Context& context, const Search& search, const Ball& ball,
                     const Tensor& offsets, const Tensor* distances, const Tensor* indices);

Plan PlanRadius(const Context& context, const Search& search, const Ball& ball,
                const Tensor& offsets, const Neighbours& out);

Plan PlanRadiusBackward(const Context& context, const Tensor& x, const Tensor& y,
                        const Metric& metric, const Tensor& offsets, const Neighbours& grad,
                        const Tensor* grad_x, const Tensor* grad_y);

}  // namespace calipers
