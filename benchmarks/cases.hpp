// The cases. Each adds a figure under its own name, and may add related ones.
#pragma once

#include <string>

#include "harness.hpp"

namespace bench {

// On a GPU or on CPU participants.
void fetch_add_latency(suite& run);
void latency_after_idling(suite& run);
void latency_at_scale(suite& run);
void idle_cpu(suite& run);
void unequal_speeds(suite& run);
void memory_growth(suite& run);
void array_copy(suite& run);
void host_crowd(suite& run);
void uts_wide(suite& run);
void uts_processes(suite& run);

// On a GPU only.
void fetch_add_throughput(suite& run);
void scattered_throughput(suite& run);
void tally_small(suite& run);
void tally_large(suite& run);
void all_reduce(suite& run);
void system_atomics(suite& run);
void mutex_section(suite& run);
void barrier_step(suite& run);
void task_transfer(suite& run);
void mailbox_throughput(suite& run);
void mailbox_skewed(suite& run);
void mailbox_step(suite& run);
void push_to_spray(suite& run);
void push_to_hop(suite& run);
void bfs_rmat(suite& run);
void sssp_rmat(suite& run);
void sssp_grid(suite& run);
void cube(suite& run);
void uts_wide_split(suite& run);
void uts_deep(suite& run);
void uts_growth(suite& run);
void uneven_balance(suite& run);
void uneven_tiles(suite& run);
void uneven_short_tiles(suite& run);
void round_step(suite& run);
void graph_step(suite& run);
void launch_and_wait(suite& run);
void registers(suite& run);
void memory(suite& run);

std::string gpu_name();

}  // namespace bench
