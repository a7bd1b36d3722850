#include "core/way.h"

#include <algorithm>

#include "core/error.h"

namespace calipers {

void ForceRoute(std::string_view names) {
  uint32_t ways = 0;
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find(','));
    const auto way = std::ranges::find(kWayNames, name) - kWayNames.begin();
    Require(way < static_cast<int>(Way::kRefused), Status::kBadValue, "no route takes the way '",
            name, "'");
    ways |= 1U << way;
    names.remove_prefix(std::min(names.find_first_not_of(", ", name.size()), names.size()));
  }
  forced_ways = ways;
}

}  // namespace calipers
