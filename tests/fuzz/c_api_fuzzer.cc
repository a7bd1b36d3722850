// Plans every operator on fuzzed descriptors, and runs the plans whose tensors have memory.
//
// Beside what the sanitizers see, it checks that a refusal has a message and no plan, that an
// accepted output shares no byte with another tensor, and that a run changes only its outputs, and
// nothing if it fails, unless it finds out only while it writes.

#include <sanitizer/asan_interface.h>

#include <cassert>
#include <cmath>
#include <functional>
#include <memory>

#include "operands.h"

namespace calipers::fuzz {
namespace {

Shape With(Shape batch, const Shape& last) {
  batch.insert(batch.end(), last.begin(), last.end());
  return batch;
}

// A shape that broadcasts to the given one.
Shape Narrowed(Operands& make, Shape shape) {
  if (make.Below(3) == 0) return shape;
  for (int64_t& size : shape) size = make.Below(2) ? 1 : size;
  if (!shape.empty() && make.Below(2)) shape.erase(shape.begin());
  return shape;
}

// The shape that an infer function gives, or else the fall-back.
template <class Infer, class... Arguments>
Shape Inferred(const Shape& otherwise, Infer infer, Arguments... arguments) {
  calipers_tensor out;
  if (infer(arguments..., &out) != CALIPERS_OK) return otherwise;
  return {out.shape, out.shape + out.rank};
}

calipers_status PlanElementwise(Operands& make, const calipers_context* context, int operation,
                                calipers_plan** plan) {
  const auto any_dtype = [&] { return make.Choice<calipers_dtype>(CALIPERS_FLOAT8_E5M2FNUZ + 1); };
  const Shape shape = With(make.Batch(), Shape(make.Below(3), make.Size(70)));
  const calipers_dtype dtype = any_dtype();
  const auto real = make.Choice<calipers_dtype>(4, CALIPERS_FLOAT16);
  const calipers_tensor* x = make.Input(operation == 0 ? Narrowed(make, shape) : shape, dtype);
  if (operation == 0) {
    const calipers_operand a = {x, make.Choice<calipers_operand_kind>(make.Rarely() ? 3 : 1)};
    const auto kind = make.Choice<calipers_operand_kind>(3);
    const calipers_operand b = {
        make.Input(kind == CALIPERS_TENSOR ? Narrowed(make, shape) : Shape(), any_dtype()), kind};
    const auto rounding = make.Choice<calipers_rounding>(3);
    const calipers_tensor* out =
        make.Output(Inferred(shape, calipers_infer_div, a, b, rounding, real), any_dtype());
    // Planning reads a value, so the caller owes it memory.
    for (const calipers_operand& operand : {a, b}) {
      std::vector<int64_t> offsets;
      if (operand.kind == CALIPERS_TENSOR || !operand.tensor || operand.tensor->rank != 0) continue;
      if (!Operands::Locate(*operand.tensor, offsets)) return calipers_run(nullptr, nullptr, 0, {});
      make.Fill(*operand.tensor, offsets);
    }
    return calipers_plan_div(context, a, b, rounding, real, out, plan);
  }
  if (operation == 1) {
    return calipers_plan_cast(context, x, make.Below(2), make.Output(shape, any_dtype()), plan);
  }
  if (operation == 2) {
    return calipers_plan_acos(context, x, real, make.Output(shape, any_dtype()), plan);
  }
  const calipers_tensor* grad = make.Input(shape, dtype);
  return calipers_plan_acos_backward(context, grad, x, make.Output(shape, dtype), plan);
}

// The metric, dtype and shapes of two sets of points.
struct Sets {
  calipers_metric metric;
  calipers_dtype dtype;
  Shape batch;
  int64_t m, n, d;
  Shape x_shape, y_shape;
};

Sets MakeSets(Operands& make) {
  constexpr double kPs[] = {2, 1, 0, 0.5, 1.5, 2.5, 3, 4, 0.3, 7.3, INFINITY, NAN, -1, 1e9};
  const double p = make.Rarely() ? std::exp2(make.Below(2200) - 1100) : kPs[make.Below(14)];
  const calipers_metric metric = {make.Choice<calipers_metric_kind>(make.Below(2) ? 5 : 1), p};
  const auto dtype = make.Choice<calipers_dtype>(4, CALIPERS_FLOAT16);
  const Shape batch = make.Batch();
  const int64_t m = make.Size(70);
  const int64_t n = make.Below(4) == 0 ? m : make.Size(70);
  const int64_t d = make.Size(make.Rarely() ? 600 : 40);
  const Shape x_shape = With(Narrowed(make, batch), {m, d});
  const Shape y_shape = With(Narrowed(make, batch), {n, d});
  return {metric, dtype, batch, m, n, d, x_shape, y_shape};
}

const calipers_tensor* MaybeLengths(Operands& make, const Shape& batch) {
  return make.Below(3) == 2 ? make.Input(Narrowed(make, batch), CALIPERS_INT64) : nullptr;
}

calipers_status PlanPairs(Operands& make, const calipers_context* context, int operation,
                          calipers_plan** plan) {
  const auto [metric, dtype, batch, m, n, d, x_shape, y_shape] = MakeSets(make);
  const calipers_tensor* x = make.Input(x_shape, dtype);
  const calipers_tensor* y = operation < 3 ? nullptr : make.Input(y_shape, dtype);
  const auto in = [&](const Shape& shape) { return make.Input(shape, dtype); };
  const auto out = [&](const Shape& shape) { return make.Output(shape, dtype); };
  const auto indices = [&](const Shape& shape) { return make.Output(shape, CALIPERS_INT64); };
  const auto scales = [&] {
    return make.Input({d}, dtype == CALIPERS_FLOAT64 ? dtype : CALIPERS_FLOAT32);
  };
  const auto lengths = [&] { return MaybeLengths(make, batch); };
  const auto found = [&](auto from, auto among, int64_t k) {
    return Inferred({m, k}, calipers_infer_knn, from, among, k);
  };
  const Shape pairs = operation < 3 ? Inferred({m}, calipers_infer_pdist, x)
                                    : Inferred({m, n}, calipers_infer_cdist, x, y);
  const Shape nearest = found(x, y, operation == 7 ? 1 : make.Size(20));
  switch (operation) {
    case 0:
      return calipers_plan_pdist(context, x, metric, out(pairs), plan);
    case 1:
      return calipers_plan_scaled_pdist(context, x, scales(), metric, out(pairs), plan);
    case 2:
      return calipers_plan_pdist_backward(context, in(pairs), x, metric, in(pairs), out(x_shape),
                                          plan);
    case 3:
      return calipers_plan_cdist(context, x, y, metric, out(pairs), plan);
    case 4:
      return calipers_plan_scaled_cdist(context, x, y, scales(), metric, out(pairs), plan);
    case 5:
      return calipers_plan_cdist_backward(context, in(pairs), x, y, metric, in(pairs), out(x_shape),
                                          out(y_shape), plan);
    case 6:
      return calipers_plan_knn(context, x, y, lengths(), lengths(), metric, make.Below(2),
                               out(nearest), indices(nearest), plan);
    case 7:
      return calipers_plan_chamfer(context, x, y, lengths(), lengths(), metric, out(nearest),
                                   indices(nearest), out(found(y, x, 1)), indices(found(y, x, 1)),
                                   plan);
    case 8:
      return calipers_plan_cdist_tangent(context, in(pairs), x, y, metric, in(pairs), in(x_shape),
                                         in(y_shape), out(pairs),
                                         out(With({pairs.begin(), pairs.end() - 1}, {d})),
                                         out(With({pairs.begin(), pairs.end() - 2}, {n, d})), plan);
    default:
      return calipers_plan_knn_backward(context, in(nearest), x, y, metric,
                                        make.Input(nearest, CALIPERS_INT64), out(x_shape),
                                        out(y_shape), plan);
  }
}

calipers_status PlanReduction(Operands& make, const calipers_context* context, bool backward,
                              calipers_plan** plan) {
  const auto [metric, dtype, batch, m, n, d, x_shape, y_shape] = MakeSets(make);
  const auto kind = make.Choice<calipers_reduction_kind>(6);
  const int64_t width = kind == CALIPERS_LOGSUMEXP ? 1 : make.Size(9);
  const int64_t scales = kind != CALIPERS_LOGSUMEXP && make.Below(2) ? d : 1;
  const calipers_dtype wide = dtype == CALIPERS_FLOAT64 ? dtype : CALIPERS_FLOAT32;
  const calipers_reduction reduction = {make.Input(x_shape, dtype),
                                        make.Input(y_shape, dtype),
                                        make.Input(With(Narrowed(make, batch), {n, width}), dtype),
                                        make.Input({scales}, wide),
                                        MaybeLengths(make, batch),
                                        MaybeLengths(make, batch),
                                        kind,
                                        metric};
  const Shape result = Inferred({m, width}, calipers_infer_reduction, &reduction);
  if (!backward)
    return calipers_plan_reduction(context, &reduction, make.Output(result, dtype), plan);
  const auto maybe = [&](const Shape& sizes, calipers_dtype type) {
    Shape shape(result.begin(), result.end() - 2);
    shape.insert(shape.end(), sizes.begin(), sizes.end());
    return make.Below(3) == 2 ? nullptr : make.Output(shape, type);
  };
  return calipers_plan_reduction_backward(context, &reduction, make.Input(result, dtype),
                                          make.Input(result, dtype), maybe({m, d}, dtype),
                                          maybe({n, d}, dtype), maybe({n, width}, dtype),
                                          maybe({scales}, wide), plan);
}

// What sets an operator's run apart.
struct Quirks {
  bool may_alias = false;
  bool may_fail_midway = false;
  // This writes the inputs that cannot be random, once the others have values. False skips the run.
  std::function<bool()> prepare;
};

constexpr size_t kMostWorkspace = size_t{1} << 24;

template <class Planner, class... Arguments>
bool TryToRun(Planner planner, Arguments... arguments) {
  calipers_plan* plan = nullptr;
  if (planner(arguments..., &plan) != CALIPERS_OK) return false;
  const size_t bytes = std::min(calipers_plan_workspace_size(plan), kMostWorkspace);
  const std::unique_ptr<std::byte[]> workspace(new std::byte[bytes]);
  const calipers_status status = calipers_run(plan, workspace.get(), bytes, nullptr);
  calipers_plan_destroy(plan);
  return status == CALIPERS_OK;
}

// A `plain` search has only x, y and the metric.
calipers_search MakeSearch(Operands& make, const Sets& sets, bool plain) {
  calipers_search search{};
  search.metric = sets.metric;
  const bool indexed = !plain && make.Below(2);
  search.x = make.Input(sets.x_shape, sets.dtype);
  search.y = make.Input(indexed ? Shape{sets.n, sets.d} : sets.y_shape, sets.dtype);
  if (plain) return search;
  search.x_lengths = MaybeLengths(make, sets.batch);
  search.y_lengths = indexed && !make.Rarely() ? nullptr : MaybeLengths(make, sets.batch);
  if (make.Below(2))
    search.mask = make.Input(With(Narrowed(make, sets.batch), {sets.n}), CALIPERS_BOOL);
  if (indexed) {
    search.index =
        make.Input(Inferred({8}, calipers_infer_index, search.y, sets.metric), CALIPERS_INT64);
  }
  search.exclude_self = make.Below(3) == 2;
  search.self_offset = make.Row();
  return search;
}

calipers_status PlanSearch(Operands& make, const calipers_context* context, int operation,
                           Quirks& quirks, calipers_plan** plan) {
  const Sets sets = MakeSets(make);
  const auto reals = [&](const Shape& shape) { return make.Output(shape, sets.dtype); };
  const auto integers = [&](const Shape& shape) { return make.Output(shape, CALIPERS_INT64); };
  if (operation == 0) {
    const calipers_tensor* y = make.Input({sets.n, sets.d}, sets.dtype);
    const Shape size = Inferred({8}, calipers_infer_index, y, sets.metric);
    return calipers_plan_index(context, y, sets.metric, integers(size), plan);
  }
  if (operation == 1) {
    const calipers_tensor* x = make.Input(sets.x_shape, sets.dtype);
    const Shape picks = Inferred({1}, calipers_infer_farthest_points, x, make.Size(20));
    return calipers_plan_farthest_points(context, x, MaybeLengths(make, sets.batch), sets.metric,
                                         make.Row(), integers(picks), plan);
  }

  const calipers_search search = MakeSearch(make, sets, operation == 5);
  // The library trusts an index that has the right header, so it must build each one.
  const auto build_index = [=] {
    return !search.index ||
           TryToRun(calipers_plan_index, context, search.y, search.metric, search.index);
  };
  quirks.prepare = build_index;
  if (operation == 2) {
    const Shape nearest = Inferred({1, 1}, calipers_infer_knn, search.x, search.y, make.Size(20));
    return calipers_plan_search_knn(context, &search, reals(nearest), integers(nearest), plan);
  }

  constexpr double kRadii[] = {1, 0, 0.5, 2, 5, 30, 1e300, INFINITY, NAN, -1};
  const double r = kRadii[make.Below(10)];
  const int64_t most = make.Below(2) ? make.Size(5) : -1;
  const Shape ends = Inferred({1}, calipers_infer_radius, search.x, search.y);
  const Shape entries = {make.Size(3000)};
  if (operation == 3) {
    const bool lists = make.Below(4) != 3;
    return calipers_plan_radius_count(context, &search, r, most, integers(ends),
                                      lists ? reals(entries) : nullptr,
                                      lists ? integers(entries) : nullptr, plan);
  }

  // Random offsets seldom get past the first check, so most are counted, some for another radius.
  const calipers_tensor* offsets = make.Input(ends, CALIPERS_INT64);
  const bool counted = !make.Rarely();
  const double counted_r = make.Rarely() ? kRadii[make.Below(10)] : r;
  const auto count = [=] {
    return !counted || TryToRun(calipers_plan_radius_count, context, &search, counted_r, most,
                                offsets, nullptr, nullptr);
  };
  quirks.prepare = [=] { return build_index() && count(); };
  if (operation == 4) {
    quirks.may_fail_midway = true;
    return calipers_plan_radius(context, &search, r, most, offsets, reals(entries),
                                integers(entries), plan);
  }
  return calipers_plan_radius_backward(context, make.Input(entries, sets.dtype), search.x, search.y,
                                       sets.metric, offsets, make.Input(entries, CALIPERS_INT64),
                                       reals(sets.x_shape), reals(sets.y_shape), plan);
}

// Inputs this small would seldom choose some ways, such as the tree.
void ForceSomeWay(Operands& make) {
  int ways = 0;
  while (calipers_way_name(ways)) ++ways;
  calipers_force_route(make.Below(2) ? calipers_way_name(make.Below(ways)) : nullptr);
}

void RunIfBacked(Operands& make, const calipers_plan* plan, const Quirks& quirks) {
  const size_t needed = calipers_plan_workspace_size(plan);
  assert(needed < size_t{1} << 62);
  std::vector<std::vector<int64_t>> offsets;
  for (const Operand& operand : make.all()) {
    if (!Operands::Locate(operand.tensor, offsets.emplace_back())) return;
  }
  if (needed > kMostWorkspace) return;
  // Points without columns take no memory, however many there are to search.
  const auto is_long = [](const Operand& operand) {
    const calipers_tensor& tensor = operand.tensor;
    return tensor.rank >= 2 && tensor.shape[tensor.rank - 2] > 6000;
  };
  const auto is_written = [](const Operand& operand) {
    return operand.is_output && CountOf(operand.tensor) > 0;
  };
  if (std::ranges::any_of(make.all(), is_long) &&
      (quirks.prepare || std::ranges::any_of(make.all(), is_written))) {
    return;
  }

  std::byte* const memory = Operands::Memory();
  int64_t end = 0;
  ASAN_POISON_MEMORY_REGION(memory, kMemorySize);
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (offsets[i].empty()) continue;
    const auto [low, high] = std::ranges::minmax(offsets[i]);
    const int64_t past = high + SizeOf(make.all()[i].tensor.dtype);
    ASAN_UNPOISON_MEMORY_REGION(memory + low, past - low);
    make.Fill(make.all()[i].tensor, offsets[i]);
    end = std::max(end, past);
  }
  if (quirks.prepare && !quirks.prepare()) {
    ASAN_UNPOISON_MEMORY_REGION(memory, kMemorySize);
    return;
  }
  // Who owns each byte: 1 for an input, and 2 for an output.
  std::vector<char> owners(end);
  for (const bool outputs : {false, true}) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      if (make.all()[i].is_output != outputs) continue;
      const int64_t size = SizeOf(make.all()[i].tensor.dtype);
      for (const int64_t offset : offsets[i]) {
        assert(!outputs || std::max(owners[offset], owners[offset + size - 1]) <= quirks.may_alias);
        std::fill_n(&owners[offset], size, outputs ? 2 : 1);
      }
    }
  }
  const auto kept = [&](bool outputs_too) {
    uint64_t hash = 0;
    for (int64_t at = 0; at < end; ++at) {
      if (owners[at] == 2 ? !outputs_too : __asan_address_is_poisoned(memory + at)) continue;
      hash = hash * 31 + static_cast<uint64_t>(memory[at]);
    }
    return hash;
  };

  const bool is_short = needed > 0 && make.Rarely();
  const size_t bytes = is_short ? needed - 1 - make.Below(64) : needed;
  const size_t shift = make.Below(64);
  const std::unique_ptr<std::byte[]> workspace(new std::byte[shift + bytes]);
  const uint64_t everything = kept(true);
  const uint64_t all_but_outputs = kept(false);
  const calipers_status status = calipers_run(plan, workspace.get() + shift, bytes, nullptr);
  assert(is_short ? status == CALIPERS_WORKSPACE_TOO_SMALL
                  : status == CALIPERS_OK || status == CALIPERS_BAD_VALUE ||
                        status == CALIPERS_DIVISION_BY_ZERO || status == CALIPERS_OVERFLOW);
  assert(status == CALIPERS_OK || (quirks.may_fail_midway && !is_short)
             ? kept(false) == all_but_outputs
             : kept(true) == everything);
  ASAN_UNPOISON_MEMORY_REGION(memory, kMemorySize);
}

}  // namespace
}  // namespace calipers::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace calipers::fuzz;
  FuzzedDataProvider bytes(data, size);
  Operands make(bytes);
  const auto in_turn = [](void* /*host*/, int64_t count, calipers_task task, void* argument) {
    while (count > 0) task(argument, --count);
  };
  const calipers_context context = {in_turn, nullptr, static_cast<int32_t>(make.Size(8))};
  const int operation = make.Below(22);
  calipers_plan* plan = nullptr;
  Quirks quirks;
  quirks.may_alias = operation < 4;
  ForceSomeWay(make);
  const calipers_status status = operation < 4 ? PlanElementwise(make, &context, operation, &plan)
                                 : operation < 14 ? PlanPairs(make, &context, operation - 4, &plan)
                                 : operation < 20
                                     ? PlanSearch(make, &context, operation - 14, quirks, &plan)
                                     : PlanReduction(make, &context, operation == 21, &plan);
  assert(status != CALIPERS_INTERNAL_ERROR && (status == CALIPERS_OK) == (plan != nullptr));
  assert(status == CALIPERS_OK || std::strchr(calipers_last_error(), ':'));
  if (plan) RunIfBacked(make, plan, quirks);
  calipers_plan_destroy(plan);
  return 0;
}
