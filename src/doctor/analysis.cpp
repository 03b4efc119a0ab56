#include "doctor/analysis.hpp"

#include <algorithm>
#include <functional>

#include "doctor/causes.hpp"
#include "doctor/names.hpp"

namespace usher::doctor {
namespace {

using finding_list = std::vector<finding>;

void warn(finding_list& findings, std::string topic, std::string text) {
  findings.push_back({false, std::move(topic), std::move(text), {}});
}

void review_usher(const usher_result& check, finding_list& findings) {
  if (check.passed()) return;
  const std::string reason = check.error.empty()
                                 ? "it counted " + std::to_string(check.counted) + " of " +
                                       std::to_string(check.issued) + " adds"
                                 : check.error;
  findings.push_back(
      {true, "usher", "usher fails on " + participant_name(check.where) + ": " + reason + ".", {}});
}

void review_shared_arbiter(const shared_arbiter_result& shared, finding_list& findings) {
  const auto fail = [&](const std::string& text) {
    findings.push_back({true, "shared_arbiter", text + ".", {}});
  };
  if (!shared.error.empty()) fail("The participants cannot share an arbiter: " + shared.error);
  for (const group_result& group : shared.groups) {
    for (std::size_t i = 0; i < group.checks.size(); ++i) {
      if (group.checks[i].failure.empty()) continue;
      fail(std::string{"The "} + group_check_names[i] + " check fails on " +
           join(group.members, " + ") + ": " + group.checks[i].failure);
    }
  }
  if (!shared.split_error.empty()) {
    warn(findings, "no_partitions",
         "The GPU cannot be split, so it was checked only beside a CPU participant: " +
             shared.split_error + ".");
  }
}

std::string symptom(const path_result& tested) {
  if (tested.result == outcome::error) return "fails: " + tested.detail;
  if (tested.result == outcome::corrupted) return "reports success with " + tested.detail;
  return "reports success and delivers nothing";
}

void review_paths(const machine& facts, int gpu, place other, finding_list& findings) {
  std::vector<std::string> sentences;
  for (const path_result& tested : facts.paths) {
    if (!tested.way.joins(gpu, other) || !tested.failed()) continue;
    sentences.push_back("The " + name_of(tested.way.how) + " from " + place_name(tested.way.from) +
                        " to " + place_name(tested.way.to) + " " + symptom(tested) + ".");
  }
  if (sentences.empty()) return;
  const bool needed = other == host;
  sentences.emplace_back(needed ? "usher needs the paths between a GPU and the host."
                                : "usher uses no peer path, but other programs may.");
  findings.push_back({needed, needed ? "host_path" : "peer_path", join(sentences, " "),
                      likely_causes(facts, gpu, other)});
}

void review_gpu(const gpu_facts& gpu, const std::string& name, finding_list& findings) {
  if (!gpu.properties.supported()) {
    warn(findings, "unsupported_gpu",
         name + " has compute capability " + capability_name(gpu.properties.capability) +
             " and usher needs 7.5. It was not tested; hide it with CUDA_VISIBLE_DEVICES.");
  }
  if (gpu.properties.watchdog) {
    warn(findings, "watchdog",
         name + " has a display watchdog, which ends a kernel that runs or waits for seconds.");
  }
  if (gpu.properties.driver_model == "WDDM") {
    warn(findings, "wddm",
         name + " is under WDDM, which holds launches back. Call watch after each of your own.");
  }
  // Only the width is judged, since the speed falls whenever the card saves power.
  if (gpu.pci.link && gpu.pci.best_link && gpu.pci.link->lanes < gpu.pci.best_link->lanes) {
    warn(findings, "narrow_link",
         name + " uses " + std::to_string(gpu.pci.link->lanes) + " of its " +
             std::to_string(gpu.pci.best_link->lanes) + " PCIe lanes.");
  }
}

void review_claims(const machine& facts, finding_list& findings) {
  int pairs = 0, without_access = 0;
  for (const pair_facts& pair : facts.pairs) {
    if (!pair.error.empty()) {
      warn(findings, "peer_query",
           "Peer access from " + place_name(pair.from) + " to " + place_name(pair.to) +
               " is unknown, and counts as absent: " + pair.error + ".");
    }
    if (pair.from > pair.to) continue;
    ++pairs;
    if (!pair.claim.access || !facts.claim(pair.to, pair.from).access) ++without_access;
  }
  if (without_access == 0) return;
  warn(findings, "managed_memory",
       "GPU pairs without peer access: " + std::to_string(without_access) + " of " +
           std::to_string(pairs) +
           ". In a program that uses such a pair, managed memory can fall back to zero-copy host "
           "memory and run at the speed of PCIe. Keep that program within one clique. usher uses "
           "no managed memory.");
}

}  // namespace

diagnosis analyse(const machine& facts) {
  finding_list findings;
  if (facts.has_broken_driver) findings.push_back({true, "driver", facts.absence, {}});
  for (const usher_result& check : facts.usher_checks) review_usher(check, findings);
  review_shared_arbiter(facts.shared_arbiter, findings);
  for (int gpu = 0; gpu < facts.gpu_count(); ++gpu) {
    review_paths(facts, gpu, host, findings);
    for (int peer = gpu + 1; peer < facts.gpu_count(); ++peer) {
      review_paths(facts, gpu, peer, findings);
    }
    review_gpu(facts.gpu(gpu), place_name(gpu), findings);
  }
  review_claims(facts, findings);
  std::stable_partition(findings.begin(), findings.end(), std::mem_fn(&finding::fatal));
  return {find_cliques(facts), std::move(findings)};
}

}  // namespace usher::doctor
