/* A mailbox's phases, fronts and ends. Two warps send one or two messages at a time, and two
 * receive. A front has two places, one for each receiving warp. Each phase starts from whatever the
 * last one left, and may be empty. The phase's number and the positions both wrap.
 *
 * Mirrors  send, send_in_trays, finish, run         device/usher/detail/mailbox_phase.hpp
 *          place_in_front, front_reader             mailbox_front.hpp
 *          write_ends, read_ends                    mailbox_ends.hpp
 *          handle_the_rest, look_for_tray, claim    mailbox_receiver.hpp
 *          pipe_end, all_ends_read                  mailbox_protocol.hpp
 *
 * Memory is sequentially consistent. The ring is one tray of two messages, in which placing and
 * claiming are one step each; pipe.pml has the rest. Positions count trays, modulo 4. An end has
 * one bit for the phase and two for the count. A warp handles the whole of a tray that it claims.
 * It sleeps until a poll would find something, which turns a livelock into a deadlock. Its slices
 * go by its rank, and it visits them all; tests/lanes/front_test.cpp has the real cutting.
 *
 * Variants ONE_BLOCK           a party's warps share a block, so that one scouts and one watches
 *          TWO_PIPES           the senders are two parties, whose pipes add up in `awaited`
 *          BOTH_WAYS           two warps and one fill each other's pipes
 * Checks   each message is handled once, in its own phase; no place is rewritten before it is read;
 *          `awaited` equals `all_ends_read` only when no tray is unclaimed or to come; no warp
 *          leaves while its party sends; everybody finishes.
 * Faults   END_BEFORE_FRONT    a warp's stores to the front land after it has finished
 *          ALL_READ_TOO_EARLY  `all_ends_read` is added before an end's positions
 *          END_HAS_NO_PHASE    the watcher takes the last phase's end for this one's
 *          COUNTER_IS_KEPT     write_ends does not reset the front's counter
 *          COUNT_IS_UNCAPPED   the end counts the places asked for, which spill into its phase
 *          SCOUT_ONLY_WATCHES  a watcher that is alone in its block handles nothing meanwhile;
 *                              needs BOTH_WAYS
 */

#define FRONT 2
#define PER_TRAY 2
#define START 3 /* stands for zero, one tray before the positions wrap */

/* A party sends into `out`, and receives from the `sources` pipes that begin at `first_source`. */
#if defined(TWO_PIPES)
#define WARPS 4
#define PARTIES 3
#define PIPES 2
#define PHASES 2
#define me (_pid - rank)
#define rank (_pid / 3)
#define warps_here (1 + (me == 2))
#define sends (me != 2)
#define sources (2 * (me == 2))
#define first_source 0
#define most_messages (phase == 1 -> 3 : 0)
#elif defined(BOTH_WAYS)
#define WARPS 3
#define PARTIES 2
#define PIPES 2
#define PHASES 1
#define me (_pid / 2)
#define rank (_pid % 2)
#define warps_here (2 - me)
#define sends true
#define sources 1
#define first_source (1 - me)
#define most_messages 5
#else
#define WARPS 4
#define PARTIES 2
#define PIPES 1
#define PHASES 3
#define me (_pid / 2)
#define rank (_pid % 2)
#define warps_here 2
#define sends (me == 0)
#define sources me
#define first_source 0
#define most_messages (phase == 1 -> 5 : (phase == 2 -> 3 : 1))
#endif
#define out pipes[me]
#define own parties[me]
#define source(k) pipes[first_source + (k)]

#ifdef ONE_BLOCK
#define block 0
#define is_first_in_block (own.produced == 1)
#else
#define block rank
#define is_first_in_block true
#endif

#define wrap(position) ((position) & 3)
#define smaller(a, b) ((a) < (b) -> (a) : (b))

#define end_of(count, position) (((phase % 2) << 2 | (count)) << 2 | (position))
#define is_of_phase(end) ((end) >> 4 == phase % 2)
#define count_in(end) ((end) >> 2 & 3)
#define position_in(end) wrap(end)

#define ALL_ENDS_READ 1
#define add_to_awaited(change) own.awaited = (own.awaited + (change)) & 7
#define positions(count) (wrap(count) << 1)

typedef pipe {
  /* Pinned memory. A message in the front is the number of its phase. */
  byte front[FRONT];
  byte end = START;
  byte ready; /* the messages in the tray, until it is claimed */
  bit is_taken; /* from the tray's first message until it is freed */

  /* The sending party. */
  byte in_front, staged, position = START;

  /* The receiving party. */
  byte note = START;

  /* For the checks: the messages of this phase. */
  byte begun, unhandled
}
pipe pipes[PIPES];

typedef party { byte produced, awaited, arrived; bit is_over[2] /* each block's `news` */ }
party parties[PARTIES];

/* The barrier. Each party has its own copy of `phase`, which it reads only between barriers. */
byte phase = 1, arrived;

hidden byte i; /* lives within one step */

/* Sending. */

#define may_send(length) (sends && pending == 0 && out.begun + length <= most_messages)

/* `unwritten` has a bit for each place that the warp has claimed. */
inline begin_send(length) {
  out.begun = out.begun + length; out.unhandled = out.unhandled + length; pending = length;
  if
  :: !uses_trays ->
     for (i : out.in_front .. smaller(out.in_front + length, FRONT) - 1) {
       unwritten = unwritten | 1 << i; pending--
     }
     out.in_front = out.in_front + length; uses_trays = pending != 0
  :: else
  fi
}

inline write_front() {
  for (i : 0 .. FRONT - 1) {
    if
    :: unwritten >> i & 1 -> assert(out.front[i] == 0); out.front[i] = phase
    :: else
    fi
  }
  unwritten = 0
}

inline ship() {
  out.ready = out.staged; out.staged = 0; out.position = wrap(out.position + 1)
}

#define has_room (out.staged != 0 || !out.is_taken)

inline place_in_tray() {
  out.is_taken = 1; out.staged++; pending--;
  if
  :: out.staged == PER_TRAY -> ship()
  :: else
  fi
}

#ifdef COUNT_IS_UNCAPPED
#define capped(asked) (asked)
#else
#define capped(asked) smaller(asked, FRONT)
#endif

inline write_end() {
  d_step {
    watches && sends ->
    held = capped(out.in_front);
#ifndef COUNTER_IS_KEPT
    out.in_front = 0;
#endif
    if
    :: out.staged != 0 -> ship()
    :: else
    fi
  }
  d_step { out.end = end_of(held, out.position); held = 0 }
}

/* Receiving. */

#ifdef END_HAS_NO_PHASE
#define has_come(end) true
#else
#define has_come(end) is_of_phase(end)
#endif

#define is_missing(k) (k < sources && !is_of_phase(source(k).note))
#define has_all_ends (!is_missing(0) && !is_missing(1))

inline read_end(k) {
  d_step {
    watches && is_missing(k) && has_come(source(k).end) ->
    held = positions(position_in(source(k).end) - position_in(source(k).note));
    source(k).note = end_of(count_in(source(k).end), position_in(source(k).end))
  }
#ifdef ALL_READ_TOO_EARLY
  d_step { watches = !has_all_ends; add_to_awaited(!watches * ALL_ENDS_READ) }
#endif
  d_step { add_to_awaited(held); held = 0 }
}

/* The slices, of one place each, are dealt to the warps in turn. */
#define is_done (slice >= sources * FRONT)
#define sliced source(slice % sources)
#define place (slice / sources)
#define has_slice (!is_done && is_of_phase(sliced.note))

/* Nobody may read the message again, so this wipes it. */
inline handle_slice() {
  if
  :: place < count_in(sliced.note) ->
     assert(sliced.front[place] == phase);
     sliced.front[place] = 0; sliced.unhandled--
  :: else
  fi;
  slice = slice + warps_here
}

inline serve(may, k) {
  d_step {
    may && k < sources && source(k).ready != 0 -> held = source(k).ready; source(k).ready = 0
  }
  d_step { add_to_awaited(positions(-1)) }
  d_step { source(k).unhandled = source(k).unhandled - held; source(k).is_taken = 0; held = 0 }
}

inline end_search() {
  for (i : 1 .. sources) {
    assert(is_of_phase(source(i - 1).end) && source(i - 1).ready == 0)
  }
  own.is_over[block] = 1
}

#ifdef SCOUT_ONLY_WATCHES
#define handles (!watches)
#else
#define handles (!watches || scouts)
#endif
#define looks (handles && scouts && !own.is_over[block])
#define may_leave (own.is_over[block] && is_done)

inline arrive() {
  assert(own.produced == warps_here);
  mine++; slice = 0; scouts = 0; own.arrived++;
  if
  :: own.arrived == warps_here ->
     own.produced = 0; own.awaited = 0; own.arrived = 0; own.is_over[0] = 0; own.is_over[1] = 0;
     arrived++
  :: else
  fi;
  if
  :: arrived == PARTIES ->
     for (i : 0 .. PIPES - 1) { assert(pipes[i].unhandled == 0); pipes[i].begun = 0 }
     phase++; arrived = 0
  :: else
  fi
}

#ifdef END_BEFORE_FRONT
#define may_go_on true
#else
#define may_go_on (unwritten == 0)
#endif

/* Both pipes are filled or nearly so, which keeps that search short. */
#ifdef BOTH_WAYS
#define may_finish (pending == 0 && !may_send(2))
#else
#define may_finish (pending == 0)
#endif

active [WARPS] proctype warp() {
  byte mine = 1, pending, unwritten, held, slice;
  bit uses_trays, scouts, watches;

produce:
  do
  :: d_step { may_go_on && may_send(1) -> begin_send(1) }
  :: d_step { may_go_on && may_send(2) -> begin_send(2) }
  :: d_step { unwritten != 0 -> write_front() }
  :: d_step { may_go_on && pending != 0 && has_room -> place_in_tray() }
#ifdef BOTH_WAYS
     /* The code also serves after it has shipped a tray, but progress does not depend on that. */
  :: serve(may_go_on && pending != 0 && !has_room, 0)
#endif
  :: d_step {
       may_go_on && may_finish ->
       own.produced++; watches = own.produced == warps_here; scouts = is_first_in_block;
       slice = rank; uses_trays = 0
     }
     break
  od;

  if
  :: write_end()
  :: !(watches && sends)
  fi;

  do
#ifdef END_BEFORE_FRONT
  :: d_step { unwritten != 0 -> write_front() }
#endif
  :: read_end(0)
  :: serve(looks, 0)
#ifdef TWO_PIPES
  :: read_end(1)
  :: serve(looks, 1)
#endif
  :: d_step { watches && has_all_ends -> add_to_awaited(ALL_ENDS_READ); watches = 0 }
  :: d_step { handles && has_slice -> handle_slice() }
  :: d_step { looks && own.awaited == ALL_ENDS_READ -> end_search() }
  :: d_step { may_leave && unwritten == 0 -> arrive() }
     break
  od;

  if
#if PHASES > 1
  :: phase == mine && mine <= PHASES -> goto produce
#endif
  :: phase == mine && mine > PHASES
  fi
}
