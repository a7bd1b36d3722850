# The CPU's operator tests, sent to the CUDA kernels. scripts/check-cuda and scripts/gpu-check source
# this. A place is a folder that tests/cuda/CMakeLists.txt has built a library in.

# These have few enough launches for a sanitizer.
small_tests='*.Every*:*.NonFinite*:*.StaysWithin*:Metrics.NoEarly*:Metrics.Cosine*:Metrics.Scaled*'
small_tests+=':Neighbours.EverCloser*:Neighbours.Gradient*'
small_tests+=':*ZeroGradient*:Metrics.InnerProduct*:Metrics.Canberra*'

# These are about the host's threads, its interrupts, and the CPU's own routes and operators.
cpu_tests='Neighbours.SameResultForEveryThreadCount*:Neighbours.RoundingToIntegers*'
cpu_tests+=':Cpu*:*Interrupts.*'

# at PLACE COMMAND...: with the place's library for the real one.
at() {
  LD_LIBRARY_PATH=$(realpath "$1")${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "${@:2}"
}

# cpp_tests PLACE FILTER COMMAND...: the command ends with the program calipers_tests. The CPU's
# own tests are left out whatever the filter.
cpp_tests() {
  local filter=$2-$cpu_tests
  at "$1" "${@: -1}" --gtest_list_tests --gtest_filter="$filter" | grep /cuda >/dev/null ||
    { echo "No test reaches the kernels in $1" >&2 && return 1; }
  at "$1" "${@:3}" --gtest_brief=1 --gtest_filter="$filter"
}

# python_tests PLACE OPTION...
python_tests() {
  at "$1" python3 -c 'import calipers; assert calipers.instruction_sets() == ["cuda"]' &&
    at "$1" python3 -m pytest --quiet -m 'not (gpu or cpu_kernels)' "${@:2}"
}

array_tests=(tests/python/test_{acos,cast,div,elementwise_layouts,numpy_distances}.py)
property_tests=(tests/python/test_{distance,elementwise}_properties.py)
route_tests=(tests/python/test_{cuda_routes,tangent_kernel}.py)
search_tests=(tests/python/test_{chunked_search,farthest_points,radius}.py)
reduction_tests=(tests/python/test_reduction{s,_properties}.py)
tensor_tests=(tests/python/test_{metrics,neighbours,torch_distances}.py)

# together FUNCTION...: runs them at once, labels their lines, and fails if any does.
together() {
  local name job jobs=() status=0
  for name; do
    ("$name" 2>&1 | sed --unbuffered "s/^/$name: /") &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  return $status
}
