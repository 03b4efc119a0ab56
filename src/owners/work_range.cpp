#include <usher/work_range.hpp>

namespace usher {

work_range::work_range(arbiter& owner, std::uint64_t size, const object_name& name)
    : object_{owner, name, {.kind = "work_range", .size = size}} {}

work_range_ref work_range::ref(const participant& who) const& {
  return make_ref(object_.bind(who));
}

std::uint64_t work_range::size() const { return object_.spec().size; }

work_range_ref work_range::make_ref(const detail::binding& at) const {
  // Host threads and participants that come later are allowed for by the least count.
  const auto workers = detail::larger<std::uint64_t>(object_.attached_workers(), 4);
  // Takes are few beside an atomic's adds, so it pays to send fewer and larger batches.
  detail::binding narrow = at;
  narrow.to.funnels = static_cast<detail::u8>((at.to.funnels + 1) / 2);
  return detail::access::make<work_range_ref>(narrow, size(), workers);
}

void work_range::cancel() const { make_ref(object_.host()).cancel(); }

std::uint64_t work_range::progress() const {
  const detail::port to = object_.host().to;
  return require(to, call(to, detail::range_op::progress, {}, memory_order::relaxed));
}

void work_range::reset() const { resume_from(0); }

void work_range::resume_from(std::uint64_t first) const {
  if (first > size()) {
    object_.fail(errc::out_of_range, "a range of " + std::to_string(size()) +
                                         " cannot resume from " + std::to_string(first));
  }
  const detail::port to = object_.host().to;
  require(to, call(to, detail::range_op::reset, {0, first}, memory_order::acq_rel));
}

}  // namespace usher
