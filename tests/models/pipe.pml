/* A pipe's ring, with two trays of two messages. Two groups send, each one or two messages at a
 * time, and two receive. The ring goes into its third lap, and the positions wrap after the first.
 *
 * Mirrors  pipe_window, begin_poll                          device/usher/detail/pipe_protocol.hpp
 *          try_place, finish_positions, ship_trays,
 *          place_run, find_room, close_tray,
 *          try_send_tray                                    pipe_send.hpp
 *          claim_tray, poll_pipe, free_tray                 pipe_receive.hpp
 *          send_in_trays                                    mailbox_phase.hpp
 *
 * Memory is sequentially consistent. Positions count modulo 256. A message is made from its
 * position, so a read that could overlap a write finds a wrong one. A loop around a
 * compare-and-swap is one step. A group sleeps until a poll would find something, which turns a
 * livelock into a deadlock. Receivers leave once the trays before the end are claimed; mailbox.pml
 * has how they learn that. The preview, which changes no flag or window, is in preview.pml.
 *
 * Variants SPINS                 groups poll at any time, as in the code; a hang goes unseen
 *          FLUSHES               senders also close trays and write some directly, as a queue's do
 *          BOTH_WAYS             two groups and one fill each other's pipes
 * Checks   each message is handled once, as it was written; the end that close_tray gives is where
 *          the trays stop; everybody finishes.
 * Faults   FLAG_BEFORE_DATA      a tray is published before it is copied
 *          SHIP_AT_LAST_PLACE    whoever fills a tray's last position ships it, whatever its count
 *          FREE_BEFORE_READ      a tray is freed before its messages are handled
 *          FULL_SENDER_WAITS     a sender without room handles nothing; needs BOTH_WAYS
 */

#define PER_TRAY 2
#define TRAYS 2
#define PER_LAP 4
#define START 252 /* stands for zero, one lap before the positions wrap */
#define NO_END 1  /* no tray starts here */

/* Groups 0 and 1 are one party, and the rest are the other. */
#define me (_pid / 2)
#ifdef BOTH_WAYS
#define GROUPS 3
#define PIPES 2
#define out pipes[me]
#define back pipes[1 - me]
#define sends true
#define receives true
#else
#define GROUPS 4
#define PIPES 1
#define out pipes[0]
#define back pipes[0]
#define sends (me == 0)
#define receives (me == 1)
#endif
#define groups_here (me == 0 -> 2 : GROUPS - 2)

/* A pipe gets `most_messages`, or one fewer. Two variants fix the lengths of the sends, which keeps
 * their searches short. */
#if defined(BOTH_WAYS)
#define most_messages 6
#define likes(length) (length == (me == 1 && out.begun == 0 -> 1 : 2))
#elif defined(FLUSHES)
#define most_messages 3
#define likes(length) true
#elif defined(SPINS)
#define most_messages 5
#define likes(length) (length == (out.begun == 0 -> 1 : 2))
#else
#define most_messages 9
#define likes(length) true
#endif

#define wrap(position) ((position) & 255)
#define offset_of(position) ((position) % PER_TRAY)
#define tray_of(position) ((position) / PER_TRAY % TRAYS)
#define slot_of(position) ((position) % PER_LAP)
#define lap_start(position) wrap((position) / PER_LAP * PER_LAP)
#define lap_end(position) wrap(lap_start(position) + PER_LAP)
#define message_for(position) (1 << ((position) % 8))
#define smaller(a, b) ((a) < (b) -> (a) : (b))

typedef window { byte next = START; byte limit = START; bit polling }
#define room(w) (wrap(w.limit - w.next + 128) - 128)
#define needs_poll(w) (room(w) <= 0 && !w.polling)
#define first_unclaimed(w) (room(w) > 0 -> w.next : w.limit)
#define is_part_filled(w) (room(w) > 0 && offset_of(w.next) != 0)

typedef pipe {
  /* Pinned memory. */
  byte messages[PER_LAP];
  byte ready_lap[TRAYS] = START, ready_count[TRAYS];
  byte freed[TRAYS] = START;

  /* The sending party. */
  window sending;
  byte staged[PER_LAP];
  byte filled[TRAYS], skipped[TRAYS]; /* the two halves of `filled` */
  byte produced;
  byte end = NO_END; /* from the last close_tray */

  /* The receiving party. */
  window receiving;
  byte heads[TRAYS];

  /* For the checks. */
  byte begun;    /* messages */
  byte handled;
  byte unhandled /* a bit for each message that has been written */
}
pipe pipes[PIPES];

byte gone; /* groups */

hidden byte i; /* lives within one step */

#define is_blocked (pending != 0 && !has_room)
#define is_free(position) (out.freed[tray_of(position)] == lap_start(position))
#define is_ready(position) (back.ready_lap[tray_of(position)] == lap_end(position))
#define is_all_claimed (first_unclaimed(back.receiving) == back.end)

#ifdef SPINS
#define wakes_if(condition) true
#else
#define wakes_if(condition) (condition)
#endif

/* The code also serves after it has shipped a tray, but progress does not depend on that. */
#ifdef FULL_SENDER_WAITS
#define serves (receives && (!sends || has_produced))
#else
#define serves (receives && (!sends || has_produced || is_blocked))
#endif

/* Leaves `polls` set, and the limit in `at`, if the group has become the poller. */
inline begin_poll(w) {
  if
  :: d_step { needs_poll(w) -> w.polling = 1; polls = 1; at = w.limit }
  :: d_step { room(w) > 0 && !w.polling -> w.polling = 1 }
     w.polling = !w.polling
  :: w.polling
  fi
}

/* Lanes read their flags at different times, so a poll may stop short of a flag that is set. */
inline count_flags(first, second) {
  if
  :: found = first
  :: first && second -> found = 2
  fi
}

inline write_messages(is_staged, length) {
  for (i : 0 .. length - 1) {
    assert((out.unhandled & message_for(at + i)) == 0);
    out.unhandled = out.unhandled | message_for(at + i);
    if
    :: is_staged -> out.staged[slot_of(at + i)] = message_for(at + i)
    :: else -> out.messages[slot_of(at + i)] = message_for(at + i)
    fi
  }
}

/* Leaves in `count` the messages of the tray at `at`, if this group must ship it. */
inline finish_positions(written, passed) {
  out.filled[tray_of(at)] = out.filled[tray_of(at)] + written + passed;
  out.skipped[tray_of(at)] = out.skipped[tray_of(at)] + passed;
#ifdef SHIP_AT_LAST_PLACE
  count = (offset_of(at) + written + passed == PER_TRAY -> PER_TRAY - passed : 0)
#else
  count = (out.filled[tray_of(at)] == PER_TRAY -> PER_TRAY - out.skipped[tray_of(at)] : 0)
#endif
}

/* Nobody may read the staged messages again, so this wipes them. */
inline copy_tray() {
  d_step {
    out.filled[tray_of(at)] = 0; out.skipped[tray_of(at)] = 0;
    for (i : tray_of(at) * PER_TRAY .. tray_of(at) * PER_TRAY + count - 1) {
      out.messages[i] = out.staged[i]; out.staged[i] = 0
    }
    skip
  }
}

inline publish_tray() {
  out.ready_lap[tray_of(at)] = lap_end(at); out.ready_count[tray_of(at)] = count
}

inline ship() {
  if
  :: count != 0 ->
#ifdef FLAG_BEFORE_DATA
     d_step { publish_tray() } copy_tray(); d_step { at = 0; count = 0 }
#else
     copy_tray(); d_step { publish_tray(); at = 0; count = 0 }
#endif
  :: d_step { count == 0 -> at = 0 }
  fi
}

/* Two lanes whose positions lie in different trays count and ship them in either order. */
inline try_place() {
  d_step {
    has_room ->
    placed = (room(out.sending) > 0 -> smaller(pending, room(out.sending)) : 0);
    at = (placed != 0 -> out.sending.next : 0);
    out.sending.next = wrap(out.sending.next + pending);
    pending = pending - placed; has_room = 0
  }
  if
  :: placed == 0
#ifdef FLUSHES
     /* place_run, which treats part of a tray as try_place does. */
  :: d_step { placed == PER_TRAY && offset_of(at) == 0 -> write_messages(false, placed); skip }
     d_step { count = placed; publish_tray(); at = 0; count = 0; placed = 0 }
#endif
  :: d_step { placed != 0 -> write_messages(true, placed); skip }
     if
     :: d_step { offset_of(at) + placed <= PER_TRAY -> finish_positions(placed, 0); placed = 0 }
     :: atomic {
          offset_of(at) + placed > PER_TRAY ->
          if
          :: later = wrap(at + 1)
          :: later = at; at = wrap(at + 1)
          fi;
          finish_positions(1, 0); placed = 0
        }
        ship();
        d_step { at = later; later = 0; finish_positions(1, 0) }
     fi;
     ship()
  fi
}

inline find_room() {
  if
  :: d_step { is_blocked && room(out.sending) > 0 -> has_room = 1 }
  :: is_blocked && needs_poll(out.sending) && wakes_if(is_free(out.sending.limit)) ->
     begin_poll(out.sending);
     if
     :: atomic { polls -> count_flags(is_free(at), is_free(at + PER_TRAY)) }
        d_step {
          out.sending.next = at; out.sending.limit = wrap(at + found * PER_TRAY);
          out.sending.polling = 0;
          has_room = found != 0; at = 0; polls = 0; found = 0
        }
     :: !polls
     fi
  fi
}

/* The compare-and-swap of close_tray. It leaves in `found` how many positions it has skipped. */
inline skip_positions() {
  at = first_unclaimed(out.sending);
  found = (is_part_filled(out.sending) -> PER_TRAY - offset_of(at) : 0);
  out.sending.next = wrap(out.sending.next + found)
}

/* Every other sender has finished, so the start of close_tray races with nothing. */
inline end_pipe() {
  d_step {
    is_last ->
    skip_positions();
    if
    :: found != 0 -> finish_positions(0, found)
    :: else
    fi;
    out.end = wrap(at + found); found = 0; is_last = 0
  }
  ship()
}

/* Leaves in `count` the messages of the tray at `at`, if the poller keeps one. */
inline poll_pipe() {
  atomic {
    polls ->
    count_flags(is_ready(at), is_ready(at + PER_TRAY));
    count = (found != 0 -> back.ready_count[tray_of(at)] : 0);
    d_step {
      for (i : 0 .. found - 1) {
        back.heads[tray_of(at + i * PER_TRAY)] = back.ready_count[tray_of(at + i * PER_TRAY)]
      }
      skip
    }
  }
  d_step {
    back.receiving.next = wrap(at + (found != 0) * PER_TRAY);
    back.receiving.limit = wrap(at + found * PER_TRAY);
    back.receiving.polling = 0;
    at = (count != 0 -> at : 0); polls = 0; found = 0
  }
}

inline claim_tray() {
  if
  :: serves && room(back.receiving) > 0 ->
     d_step {
       found = room(back.receiving) > 0;
       at = (found -> back.receiving.next : 0);
       back.receiving.next = wrap(back.receiving.next + PER_TRAY)
     }
     if
     :: d_step { found -> count = back.heads[tray_of(at)]; found = 0 }
     :: !found
     fi
  :: serves && needs_poll(back.receiving) && wakes_if(is_ready(back.receiving.limit)) ->
     begin_poll(back.receiving);
     if
     :: poll_pipe()
     :: !polls
     fi
  fi
}

/* Nobody may read the messages or the head again, so this wipes them. */
inline handle_all() {
  for (i : 0 .. count - 1) {
    assert(back.messages[slot_of(at + i)] == message_for(at + i));
    assert((back.unhandled & message_for(at + i)) != 0);
    back.unhandled = back.unhandled ^ message_for(at + i);
    back.messages[slot_of(at + i)] = 0
  }
  back.handled = back.handled + count; back.heads[tray_of(at)] = 0; count = 0
}

inline free_tray() {
  back.freed[tray_of(at)] = lap_end(at)
}

inline serve() {
  claim_tray();
  if
#ifdef FREE_BEFORE_READ
  :: d_step { count != 0 -> free_tray() } d_step { handle_all(); at = 0 }
#else
  :: d_step { count != 0 -> handle_all() } d_step { free_tray(); at = 0 }
#endif
  :: count == 0
  fi
}

inline leave() {
  gone++;
  for (i : 0 .. PIPES - 1) { assert(gone < GROUPS || pipes[i].handled == pipes[i].begun) }
  has_produced = 0
}

#define may_send(length) \
  (sends && !has_produced && pending == 0 && out.begun + length <= most_messages)

/* A group that finished early would serve for its party, and hide a sender that does not. */
#ifdef BOTH_WAYS
#define may_finish (wrap(first_unclaimed(out.sending) - START) == out.begun)
#else
#define may_finish true
#endif

active [GROUPS] proctype group() {
  byte pending, placed, at, later, count, found;
  bit has_room, has_produced, is_last, polls;

  do
  :: d_step { may_send(1) && likes(1) -> out.begun++; pending = 1; has_room = 1 }
  :: d_step { may_send(2) && likes(2) -> out.begun = out.begun + 2; pending = 2; has_room = 1 }
  :: try_place()
  :: find_room()
  :: serve()
#ifdef FLUSHES
  :: d_step { may_send(0) && is_part_filled(out.sending) -> skip_positions() }
     d_step { finish_positions(0, found); found = 0 }
     ship()
     /* try_send_tray */
  :: d_step {
       may_send(1) && room(out.sending) > 0 && !is_part_filled(out.sending) ->
       out.begun++; count = 1;
       at = out.sending.next; out.sending.next = wrap(at + PER_TRAY)
     }
     d_step { write_messages(false, count); skip }
     d_step { publish_tray(); at = 0; count = 0 }
#endif
  :: d_step {
       may_send(0) && !may_send(2) && may_finish ->
       has_produced = 1; out.produced++; is_last = out.produced == groups_here
     }
     if
     :: end_pipe()
     :: !is_last
     fi
  :: d_step { (has_produced || !sends) && (!receives || is_all_claimed) -> leave() }
     break
  od
}
