// The C interface's launches.
#include <vector>

#include <usher/c_calls.hpp>

#include "c/handles.hpp"

namespace usher::detail::c {
namespace {

team_shape shape_in(const usher_launch& launch) {
  return {launch.threads_per_block, launch.blocks_per_multiprocessor, launch.shared_bytes};
}

struct foreign_body {
  u64 (*body)(u64, u64);
  std::vector<line> arguments;  // each thread runs a copy of this object
  port to;

  void operator()(const team& all) const {
    forget_failure();
    try {
      run_thread(all, to, body, arguments.data());
    } catch (const errc& cause) {
      rethrow_any_failure();
      throw error{cause, "the function failed"};
    } catch (const error& cause) {
      throw error{cause.code(), "a loop over a work_range was left before its end"};
    }
  }
};

}  // namespace
}  // namespace usher::detail::c

int usher_launch_threads(const usher_participant* who, uint64_t (*body)(uint64_t, uint64_t),
                         const void* arguments, uint64_t bytes) {
  using namespace usher::detail;
  return c::guarded([&] {
    c::foreign_body job{body, std::vector<line>(bytes / sizeof(line) + 1),
                        who->backend().port_to(no_object)};
    if (bytes != 0) std::memcpy(job.arguments.data(), arguments, bytes);
    who->who.launch_team(std::move(job));
  });
}

int usher_load_kernel(const void* image, const char* name, void** kernel) {
  return usher::detail::c::guarded(
      [&] { *kernel = usher::detail::load_kernel_image(image, name); });
}

int usher_prepare_launch(const usher_participant* who, usher_launch* launch) {
  using namespace usher::detail;
  return c::guarded([&] {
    const launch_scope scope = access::begin_launch(who->who);
    if (const std::optional<usher::error> cause = who->backend().trouble())
      throw usher::error{*cause};
    if (launch->threads_per_block == 0 || launch->threads_per_block > 1024 ||
        launch->shared_bytes > 1 << 20) {
      throw usher::error{usher::errc::invalid_argument,
                         "a block has 1 to 1,024 threads, and at most 1 MiB of shared memory"};
    }
    if (!who->who.is_gpu()) return;
    if (launch->kernel != nullptr) launch->function = function_of_kernel(launch->kernel);
    launch->blocks = resident_blocks(who->backend().info(), launch->function, c::shape_in(*launch));
  });
}

int usher_launch_kernel(const usher_participant* who, const usher_launch* launch,
                        void** arguments) {
  using namespace usher::detail;
  return c::guarded([&] {
    if (!who->who.is_gpu())
      throw usher::error{usher::errc::unsupported, "a kernel cannot run on CPU threads"};
    access::begin_launch(who->who).start(
        static_cast<CUfunc_st*>(launch->function),
        {launch->blocks, launch->threads_per_block, launch->shared_bytes}, arguments, false);
  });
}
