// Knows where a mailbox's parties are, and carries its pipes' flags and trays between machines.
//
// The machines form a tree, and the news of each party goes to all of them. So the way to a party
// is the neighbour from which that news came. A tray stays in its sender's pipe until the
// receiver's `freed` flag has come all the way back, which bounds what is under way.
#pragma once

#include <set>
#include <vector>

#include <usher/detail/mailbox_protocol.hpp>

#include "services/kind.hpp"

namespace usher::detail {

namespace mailbox_letter {
// The first four are the barrier's. To every machine: party `number` is `asked.from`.
inline constexpr letter::kind party = letter::own_kind(4);
// Towards one party: the flag `number`, for the `mailbox_post` in `round`, with its tray or front.
inline constexpr letter::kind flag = letter::own_kind(5);
}  // namespace mailbox_letter

class mailbox_relay {
 public:
  mailbox_relay(const service_setup& setup, mailbox_plan plan);

  /// The participant that is this party, or zero if none is known to be.
  [[nodiscard]] caller_id holder_of(u32 party) const { return parties_.at(party).who; }

  /// Notes a party, and tells every neighbour but the `source` of the news. Returns false if the
  /// party is another participant already.
  bool add_party(u32 party, caller_id who, std::optional<u32> source, effects& out);

  void add_child(u32 machine, effects& out);

  /// Sends on a flag that a party on this machine has written. Returns false if it is not `who`'s.
  bool send(caller_id who, mailbox_post what, u64 flag, effects& out);

  /// Sends a flag on its way, or writes it if its reader is on this machine.
  void route(letter moving, effects& out);

 private:
  struct party_record {
    caller_id who = 0;
    std::optional<u32> neighbour{};  // the way to it, unless it is on this machine
    std::vector<letter> waiting{};   // until it is known
  };

  /// Where the messages lie that a flag announces.
  [[nodiscard]] std::byte* messages_of(mailbox_post what) const;

  char* pipes_;
  mailbox_plan plan_;
  u32 machine_;
  std::set<u32> neighbours_;
  std::vector<party_record> parties_;
};

}  // namespace usher::detail
