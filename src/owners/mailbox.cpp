#include <usher/mailbox.hpp>

#include "runtime/open_object.hpp"

namespace usher::detail {

mailbox_port take_part(const object& mailbox, const participant& who, u64 party) {
  const object_spec& spec = mailbox.spec();
  const port host = mailbox.host().to;
  require_index(host, party, spec.size);
  const binding at = mailbox.bind(who);
  const reply answer = call(host, mailbox_op::take_part, {static_cast<u32>(party), who.index()},
                            memory_order::acq_rel);
  if (answer.code == errc::invalid_argument) {
    mailbox.fail(answer.code, "party " + std::to_string(answer.value) + " is " +
                                  mailbox.owner().shared().name_of(answer.extra) + " already");
  }
  const u64 spans_machines = require(host, answer);
  const mailbox_plan plan =
      plan_mailbox(static_cast<u32>(spec.size), spec.element_bytes, spec.pinned_bytes);
  return {at,
          mailbox.pinned(&who),
          mailbox.team_limit(),
          plan.shape,
          static_cast<u32>(party),
          static_cast<u16>(plan.front_size),
          spans_machines != 0};
}

}  // namespace usher::detail
