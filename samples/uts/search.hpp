// The search itself: each task is a node, and pushes its children.
#pragma once

#include <usher/usher.hpp>

#include "uts/tree.hpp"

namespace uts {

struct walk {
  tree shape;
  usher::work_queue_ref<node> queue;
  usher::atomic_ref<std::uint64_t> all_nodes;
  usher::atomic_ref<std::uint64_t> all_leaves;
  usher::atomic_ref<std::uint32_t> deepest;
  usher::atomic_ref<std::uint64_t> pauses;
  usher::duration budget;

  USHER_HOST_DEVICE void operator()(const usher::team& /*all*/) const {
    std::uint64_t nodes = 0;
    std::uint64_t parents = 0;
    std::uint32_t depth = 0;
    const usher::errc end =
        queue.drain_for(budget, [&](const node& n, usher::worker<node>& worker) {
          const digest state = tree::state_of(n);
          const int children = shape.children(state, n.depth);
          ++nodes;
          depth = n.depth > depth ? n.depth : depth;
          if (children == 0) return;
          ++parents;
          worker.push_n(children, [&](int i) {
            return node{state, static_cast<std::uint32_t>(i), n.depth + 1, 0};
          });
        });
    all_nodes.fetch_add(nodes, usher::memory_order::relaxed);
    all_leaves.fetch_add(nodes - parents, usher::memory_order::relaxed);
    deepest.fetch_max(depth, usher::memory_order::relaxed);
    if (end == usher::errc::timed_out) pauses.fetch_add(1, usher::memory_order::relaxed);
  }
};

/// The objects of one search. They have names, so that processes share them.
struct search {
  explicit search(usher::arbiter& arbiter)
      : queue{arbiter, "uts.queue"},
        nodes{arbiter, 0, "uts.nodes"},
        leaves{arbiter, 0, "uts.leaves"},
        depth{arbiter, 0, "uts.depth"},
        pauses{arbiter, 0, "uts.pauses"} {}

  [[nodiscard]] walk on(const usher::participant& p, const tree& shape,
                        usher::duration budget = usher::duration::seconds(1e9)) const {
    return {shape, queue.ref(p), nodes.ref(p), leaves.ref(p), depth.ref(p), pauses.ref(p), budget};
  }

  usher::work_queue<node> queue;
  usher::atomic<std::uint64_t> nodes;
  usher::atomic<std::uint64_t> leaves;
  usher::atomic<std::uint32_t> depth;
  usher::atomic<std::uint64_t> pauses;  // threads that ran out of budget
};

}  // namespace uts
