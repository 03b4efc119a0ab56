// What each unit of a program that mixes compilers offers. All of them instantiate the same
// templates with the same types, so the linker would merge any that have one symbol.
#pragma once

#include <array>
#include <vector>

#include <usher/usher.hpp>

namespace build_test {

struct add_one {
  usher::atomic_ref<std::uint64_t> total;
  usher::mutex_ref lock;

  USHER_HOST_DEVICE void operator()(std::size_t /*index*/) const { total.fetch_add(1); }

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    if (all.rank() != 0) return;
    const usher::lock_guard guard{lock};
    total.fetch_add(1);
  }
};

template <class... Refs>
struct layouts {
  static_assert((std::is_trivially_copyable_v<Refs> && ...));
  static constexpr std::array<std::size_t, 2 * sizeof...(Refs)> value{sizeof(Refs)...,
                                                                      alignof(Refs)...};
};

using ref_layouts =
    layouts<usher::atomic_ref<float>, usher::atomic_array_ref<double>,
            usher::atomic_element_ref<int>, usher::barrier_ref, usher::buffer_ref<char>,
            usher::counting_semaphore_ref, usher::duration, usher::exchange_ref<int>,
            usher::mutex_ref, usher::mutex_array_ref, usher::producer_ref<int>, usher::status,
            usher::team, usher::work_queue_ref<int>, usher::work_range_ref>;

struct unit {
  std::remove_const_t<decltype(ref_layouts::value)> layouts;
  std::vector<usher::participant> (usher::arbiter::*attach_all)();
  void (usher::participant::*launch)(std::size_t, add_one) const;
  void (usher::participant::*launch_team)(add_one, usher::team_shape) const;
};

/// Static, so that each unit has its own.
[[maybe_unused]] static unit this_unit() {
  constexpr auto layouts = ref_layouts::value;
  return {layouts, &usher::arbiter::attach_all<>, &usher::participant::launch<add_one>,
          &usher::participant::launch_team<add_one>};
}

unit first_nvcc_unit();
unit second_nvcc_unit();

}  // namespace build_test
