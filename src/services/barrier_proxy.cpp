// Sends a machine's arrivals up the tree in batches, one batch away at a time. Values travel
// unfolded, so that a sum of floats does not depend on where the parties run.
#include <utility>

#include "services/barrier_line.hpp"
#include "services/services.hpp"
#include "support/bytes.hpp"

namespace usher::detail {
namespace {

class barrier_proxy final : public barrier_line {
 public:
  explicit barrier_proxy(u32 parent) : parent_{parent} {}

  void enrol(caller_id who, outbox& out) override {
    out.letters.push_back({parent_, {.what = letter::kind::enrol, .asked = {.from = who}}});
  }

  void receive(letter& arrived, outbox& out) override {
    const letter::fixed_part& head = arrived.head;
    switch (head.what) {
      case letter::kind::noted:
        batch_away_ = false;
        advance(out);
        break;
      case letter::kind::released:
        release(head.number, head.answered, out);
        sent_ -= head.number;
        break;
      case letter::kind::broken:
        break_with(head.answered, out);
        break;
      default:
        barrier_line::receive(arrived, out);
    }
  }

  /// Never stuck: only the object's own machine can tell a stall from work elsewhere.
  [[nodiscard]] occupancy describe() const override {
    occupancy state = barrier_line::describe();
    state.stuck = false;
    return state;
  }

 private:
  void advance(outbox& out) override {
    if (batch_away_ || sent_ == in_line().size()) return;
    letter batch{parent_, {.what = letter::kind::arrivals}};
    for (; sent_ < in_line().size(); ++sent_) append(batch.body, in_line()[sent_].party);
    out.letters.push_back(std::move(batch));
    batch_away_ = true;
  }

  u32 parent_;
  std::size_t sent_ = 0;  // arrivals at the front of the line that the parent has been told of
  bool batch_away_ = false;
};

}  // namespace

std::unique_ptr<service> make_barrier_proxy(u32 parent) {
  return std::make_unique<barrier_proxy>(parent);
}

}  // namespace usher::detail
