#include "doctor/cliques.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <sstream>

#include "doctor/names.hpp"

namespace usher::doctor {
namespace {

using gpu_set = std::set<int>;
using peer_graph = std::map<int, gpu_set>;

gpu_set common(const gpu_set& a, const gpu_set& b) {
  gpu_set both;
  std::ranges::set_intersection(a, b, std::inserter(both, both.end()));
  return both;
}

// Bron-Kerbosch. Without the pivot, n fully connected GPUs would take 2^n steps.
void extend(const peer_graph& peers, const gpu_set& members, gpu_set candidates, gpu_set excluded,
            std::vector<clique>& found) {
  if (candidates.empty()) {
    if (excluded.empty() && !members.empty())
      found.push_back({{members.begin(), members.end()}, {}});
    return;
  }
  const gpu_set& pivot_peers = peers.at(*candidates.begin());
  for (const int gpu : gpu_set{candidates}) {
    if (pivot_peers.contains(gpu)) continue;
    gpu_set grown = members;
    grown.insert(gpu);
    extend(peers, grown, common(candidates, peers.at(gpu)), common(excluded, peers.at(gpu)), found);
    candidates.erase(gpu);
    excluded.insert(gpu);
  }
}

// Ordinals count within the CUDA_VISIBLE_DEVICES in force, which a new value replaces.
std::string selector(const std::string& visible_devices, int ordinal) {
  std::istringstream entries{visible_devices};
  std::string entry;
  for (int i = 0; i <= ordinal; ++i) {
    if (!std::getline(entries, entry, ',')) return std::to_string(ordinal);
  }
  std::erase(entry, ' ');
  return entry;
}

}  // namespace

bool verified_peers(const machine& facts, int a, int b) {
  return facts.claim(a, b).access && facts.claim(b, a).access &&
         std::ranges::all_of(facts.paths, [&](const path_result& tested) {
           return !tested.way.joins(a, b) || tested.result == outcome::delivered;
         });
}

std::vector<clique> find_cliques(const machine& facts) {
  peer_graph peers;
  gpu_set all;
  for (int a = 0; a < facts.gpu_count(); ++a) {
    all.insert(a);
    gpu_set& peers_of_a = peers[a];
    for (int b = 0; b < facts.gpu_count(); ++b) {
      if (verified_peers(facts, a, b)) peers_of_a.insert(b);
    }
  }
  std::vector<clique> found;
  extend(peers, {}, all, {}, found);
  std::ranges::sort(found, [](const clique& a, const clique& b) {
    return a.gpus.size() != b.gpus.size() ? a.gpus.size() > b.gpus.size() : a.gpus < b.gpus;
  });
  for (clique& group : found) {
    std::vector<std::string> selectors;
    selectors.reserve(group.gpus.size());
    for (const int gpu : group.gpus) selectors.push_back(selector(facts.visible_devices, gpu));
    group.visible_devices = join(selectors, ",");
  }
  return found;
}

}  // namespace usher::doctor
