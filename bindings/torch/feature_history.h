// Remembers which features each thread's calls got, so that the backward of an autograd.Function
// can have those of its forward.
//
// Autograd numbers the nodes that each thread makes, and makes a Function's node just before its
// forward runs. So the features of that forward are the first that its thread notes after the node.
#pragma once

#include <cstdint>
#include <optional>

namespace calipers::adapter {

// Each feature has one bit.
using FeatureSet = uint32_t;

// Assigns these features to the nodes that this thread has made since its last note.
void NoteFeatures(FeatureSet features);

// Empty if the thread has noted nothing since it made the node, or if that has been forgotten.
std::optional<FeatureSet> FeaturesAfterNode(uint64_t thread_id, uint64_t sequence_number);

}  // namespace calipers::adapter
