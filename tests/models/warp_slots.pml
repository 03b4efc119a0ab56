/* The order of the warp slots, for any number of requests.
 *
 * Mirrors  await_turn, call_together                        device/usher/detail/call.hpp
 *          slot_server::count_warps, serve_warps, deliver
 *
 * One counter gives each warp a slot and its ticket there. The arbiter serves the slots strictly in
 * turn, and may put an answer off, as a proxy does. Such answers come in any order. There are more
 * warps than slots, so a warp may be a lap ahead of one that has yet to write or to read.
 *
 * call_slot.pml covers the tags within a slot. Here a request is a head and one cell, which land in
 * either order, and the three lines of a slot have one bit each. No participant fails: a warp that
 * gives up its ticket then ends all the others' waits too.
 *
 * Checks   requests are served once, in the order of their tickets; each warp gets its own answer;
 *          no hang.
 * Faults   TICKET_IS_DROPPED    a warp that finds its slot taken draws another ticket
 *          TURN_PASSES_EARLY    a warp passes its slot on before it has read the answer
 *          TORN_SLOT_IS_PASSED  the arbiter moves on from a slot whose cell has yet to arrive
 *          WRAP_IS_UNEVEN       the counter and a slot's tickets do not wrap together
 */

#define WARPS 3
#define SLOTS 2
#define LAPS 4 /* a slot's tickets wrap here */

#ifdef WRAP_IS_UNEVEN
#define TICKETS (SLOTS * (LAPS + 1))
#else
#define TICKETS (SLOTS * LAPS)
#endif

byte next_warp = SLOTS * (LAPS - 1);
byte serving[SLOTS] = LAPS - 1;
bit turn_tag[SLOTS];

bit head[SLOTS], cell[SLOTS], answer[SLOTS];

bit served_tag[SLOTS]; /* the arbiter's copy */
bit owed[SLOTS];       /* the answer has yet to be written */

/* For the checks: the tickets of the request in a slot, of the one served, and of its answer. */
byte asked[SLOTS], served[SLOTS], answered[SLOTS];
byte due = SLOTS * (LAPS - 1); /* the next to be served */

#define slot_of(ticket) ((ticket) % SLOTS)
#define has_turn(ticket) (serving[slot_of(ticket)] == (ticket) / SLOTS % LAPS)

inline pass_turn() {
  turn_tag[slot_of(ticket)] = tag;
  serving[slot_of(ticket)] = (ticket / SLOTS + 1) % LAPS
}

inline write_head() { head[slot_of(ticket)] = tag }

inline write_cell() {
  d_step { cell[slot_of(ticket)] = tag; asked[slot_of(ticket)] = ticket }
}

active [WARPS] proctype warp() {
  byte ticket;
  bit tag;

  do
  :: d_step { ticket = next_warp; next_warp = (next_warp + 1) % TICKETS }
#ifdef TICKET_IS_DROPPED
     if
     :: d_step { !has_turn(ticket) -> ticket = next_warp; next_warp = (next_warp + 1) % TICKETS }
     :: else
     fi;
#endif
     d_step { has_turn(ticket) -> tag = !turn_tag[slot_of(ticket)] }
     if
     :: write_cell(); write_head()
     :: write_head(); write_cell()
     fi;
#ifdef TURN_PASSES_EARLY
     d_step { pass_turn() }
#endif
     d_step { answer[slot_of(ticket)] == tag -> assert(answered[slot_of(ticket)] == ticket) }
     d_step {
#ifndef TURN_PASSES_EARLY
       pass_turn();
#endif
       ticket = 0; tag = 0
     }
  od
}

#define is_new(slot) (head[slot] != served_tag[slot])
#define is_whole(slot) (cell[slot] != served_tag[slot])

/* A pass that finds nothing changes nothing, so the first head and its cell are guards. */
active proctype arbiter() {
  byte slot, count;

  do
  :: is_new(slot) ->
     count = 1;
     do
     :: d_step { count < SLOTS && is_new((slot + count) % SLOTS) -> count++ }
     :: break
     od;
     do
     :: atomic {
          count != 0 && is_whole(slot) ->
          assert(asked[slot] == due && !owed[slot]);
          due = (due + 1) % TICKETS;
          served_tag[slot] = !served_tag[slot];
          owed[slot] = 1; served[slot] = asked[slot];
          slot = (slot + 1) % SLOTS; count--
        }
#ifdef TORN_SLOT_IS_PASSED
     :: d_step { count != 0 && !is_whole(slot) -> slot = (slot + 1) % SLOTS; count-- }
#else
     :: d_step { count > 1 && !is_whole(slot) -> count = 1 } /* a later pass starts here */
#endif
     :: count == 0 -> break
     od
  od
}

/* An answer carries the tag that its slot has when it is written, at once or much later. */
active [SLOTS] proctype deliver() {
  byte slot = _pid - WARPS - 1;

  do
  :: d_step {
       owed[slot] ->
       owed[slot] = 0; answer[slot] = served_tag[slot]; answered[slot] = served[slot]
     }
  od
}
