/* The end of a queue's round, when tasks travel through pipes that the arbiter does not watch. One
 * participant has two workers, of which the first may leave early. The other has one. Any busy
 * worker may send tasks to the other side.
 *
 * Mirrors  release_activity, gain_credit                    device/usher/detail/queue_state.hpp
 *          start_lingering, stop_lingering, tend_pipes,
 *          flush_trays, pipe_tasks, try_direct_each,
 *          cover_tray, wake_for_tray, take_tray             queue_pipes.hpp
 *          send_outbox, try_send_at_once                    queue_outbox.hpp
 *          find_work, go_idle                               queue_search.hpp
 *          serve_pipes, close_workspace                     queue_upkeep.hpp
 *          queue_service::take, wake, settle, reset, is_idle, update_status; queue_pipes::look
 *
 * Memory is sequentially consistent. A pipe is a row of trays that hold two tasks; pipe.pml has the
 * ring and the polling. The pool is a count; termination.pml has its chunks, and the deques. A task
 * is unfinished until its worker goes idle. Timers may expire at any time, and a worker sleeps
 * until it has something to do, which turns a livelock into a deadlock. A call is one step of the
 * arbiter, with its scan of the pipes. That is sound because the round's flags change only under a
 * credit, which is checked, and the scan runs only when none is out.
 *
 * Variants TWO_ROUNDS             the host may cancel the first round, and resets the queue after
 *                                 it; workers hear of either as late as they like
 * Checks   a round is finished only when every task has run or it was cancelled, and then it is; a
 *          task runs only in its own round; only a participant with a credit fills, ships or frees
 *          a tray of a live round; no credit is returned twice.
 * Faults   PIPES_ARE_NOT_SCANNED  `settle` does not look for trays
 *          FLUSH_IS_SKIPPED       the lingering ends without shipping the part-filled tray
 *          FREE_BEFORE_COVER      a tray is freed before its taker has a unit and a credit
 *          LINGERS_TWICE          a worker leaves its unit although another's already lingers
 *          FLUSH_IN_OWN_ROUND     flush_trays labels with the caller's round; needs TWO_ROUNDS
 */

#ifdef TWO_ROUNDS
#define ROUNDS 2
#define SENDS 2
#else
#define ROUNDS 1
#define SENDS 3
#endif
#define PER_TRAY 2

/* The arbiter. */
byte round = 1;
byte queued[2];
byte credits_out[2];
bit has_trays, closed, cancelled, finished;

/* The pipe to each participant, and its trays. */
byte next_place[2], next_tray[2];
typedef tray { byte filled, tasks; byte label /* not zero from `ready` until `freed` */ }
tray trays[2 * SENDS];

/* Each participant. */
byte units[2], credits[2]; /* the two halves of `activity` */
byte credit_round[2];
bit lingers[2];

/* For the checks. */
byte unfinished, sends;
byte sent_in[2 * SENDS]; /* the round of a tray's tasks */

hidden byte i; /* lives within one step */

#define me (_pid / 2)
#define other (1 - me)
#define none_is_busy (credits_out[0] + credits_out[1] == 0)
#define is_part_filled (next_place[other] % PER_TRAY != 0)
#define open_tray (other * SENDS + next_place[other] / PER_TRAY)
#define oldest_tray (me * SENDS + next_tray[me])
#define is_over (round != mine || cancelled || finished)
#define is_live(label) (label == round && !cancelled)

inline update_status() {
  finished = finished ||
             (closed && none_is_busy && queued[0] + queued[1] == 0 && (!has_trays || cancelled));
  assert(!finished || cancelled || unfinished == 0)
}

inline look() {
  has_trays = 0;
#ifndef PIPES_ARE_NOT_SCANNED
  for (i : 0 .. 2 * SENDS - 1) { has_trays = has_trays || trays[i].label == round }
#endif
  skip
}

/* The round cannot change while a credit is out, so the two stores are one step. */
inline gain_credit(its_round, more_units) {
  credit_round[me] = its_round; credits[me]++; units[me] = units[me] + more_units
}

inline release_activity() {
  d_step { assert(units[me] != 0); units[me]--; left = (units[me] == 0 -> credits[me] : 0) }
  if
  :: left == 0
  :: d_step { left != 0 && (units[me] != 0 || credits[me] != left) -> left = 0 }
  :: d_step { left != 0 && units[me] == 0 && credits[me] == left -> credits[me] = 0 }
     d_step {
       assert(left <= credits_out[me]);
       credits_out[me] = credits_out[me] - left; left = 0;
       assert(credits_out[me] != 0 || !is_part_filled);
       if
       :: none_is_busy -> look()
       :: else
       fi;
       update_status()
     }
  fi
}

inline begin_task() {
  assert(credits_out[me] != 0 && mine == round);
  sends++; unfinished++
}

inline claim_places(count) {
  at = open_tray; next_place[other] = next_place[other] + count;
  assert(sent_in[at] == 0 || sent_in[at] == round);
  sent_in[at] = round
}

inline publish_tray() {
  assert(credits_out[me] != 0);
  trays[at].label = label; trays[at].filled = 0; at = 0; label = 0
}

/* finish_positions for one position, and then ship_trays if that completes the tray. */
inline finish_position(written) {
  if
  :: d_step {
       trays[at].filled + 1 < PER_TRAY ->
       trays[at].filled++; trays[at].tasks = trays[at].tasks + written; at = 0; label = 0
     }
  :: d_step {
       trays[at].filled + 1 == PER_TRAY ->
       trays[at].filled++; trays[at].tasks = trays[at].tasks + written
     }
     d_step { publish_tray() }
  fi
}

/* The caller's unit keeps `credit_round` as it is, so reading it need not be a step. */
inline flush_trays() {
  if
  :: !is_part_filled
  :: d_step {
       is_part_filled -> claim_places(1);
#ifdef FLUSH_IN_OWN_ROUND
       label = mine
#else
       label = credit_round[me]
#endif
     }
     finish_position(0)
  fi
}

inline free_tray() {
  trays[at].label = 0; trays[at].tasks = 0; sent_in[at] = 0; at = 0; label = 0
}

active [3] proctype worker() {
  byte mine = 1; /* its round */
  byte tasks, at, label, left;
  bit busy, used_pipes, covered, leaves;

work:
  if
     /* take_chunk */
  :: d_step {
       !busy && !leaves && mine == round && queued[me] != 0 ->
       queued[me]--; credits_out[me]++
     }
     d_step { gain_credit(mine, 1); tasks = 1; busy = 1 }

     /* pipe_tasks, from send_outbox or from try_direct_each. */
  :: d_step { busy && sends < SENDS -> begin_task(); claim_places(1); label = mine }
     finish_position(1);
     if
     :: used_pipes = 1
     :: flush_trays()
     fi

     /* try_send_at_once */
  :: d_step {
       busy && sends < SENDS && !is_part_filled ->
       begin_task(); claim_places(PER_TRAY); trays[at].tasks = 1; label = mine; used_pipes = 1
     }
     d_step { publish_tray() }

     /* The pipe overflows into the pool. */
  :: d_step { busy && sends < SENDS -> begin_task(); queued[other] = queued[other] + !cancelled }

     /* take_tray */
  :: d_step {
       !leaves && next_tray[me] < SENDS && trays[oldest_tray].label != 0 ->
       at = oldest_tray; next_tray[me]++; label = trays[at].label;
#ifdef FREE_BEFORE_COVER
       trays[at].label = 0
#endif
     }
     d_step { units[me]++; covered = credits[me] != 0 && label == credit_round[me] }
     if
     :: d_step { covered -> covered = 0 }
     :: d_step { !covered && is_live(label) && !finished -> credits_out[me]++ } /* `wake` */
        d_step { gain_credit(label, 0) }
#ifdef TWO_ROUNDS
     :: d_step { !covered && !(is_live(label) && !finished) -> assert(!is_live(sent_in[at])) }
        release_activity();
        d_step { free_tray() }
        goto work
#endif
     fi;
     if
     :: d_step {
          label == mine ->
          assert(credits_out[me] != 0 && sent_in[at] == mine);
          tasks = tasks + trays[at].tasks; used_pipes = 1; free_tray();
          covered = busy; busy = 1
        }
        if
        :: d_step { covered -> covered = 0 } goto give_up_unit /* serve_pipes: it had one already */
        :: !covered
        fi
#ifdef TWO_ROUNDS
        /* A later round's tray goes to the pool. */
     :: d_step {
          label != mine ->
          assert(credits_out[me] != 0 && sent_in[at] == round);
          queued[me] = queued[me] + (cancelled -> 0 : trays[at].tasks)
        }
        d_step { free_tray() }
        goto give_up_unit
#endif
     fi

     /* go_idle */
  :: d_step {
       busy ->
#ifdef LINGERS_TWICE
       covered = used_pipes;
#else
       covered = used_pipes && !lingers[me];
#endif
       lingers[me] = lingers[me] || used_pipes;
       unfinished = unfinished - tasks; tasks = 0; busy = 0; used_pipes = 0
     }
     if
     :: d_step { covered -> covered = 0 }
     :: !covered -> goto give_up_unit
     fi

     /* tend_pipes. An urgent send_outbox flushes as this does, less the extra unit. */
  :: !leaves && is_part_filled ->
     d_step { units[me]++; covered = credits[me] != 0 }
     if
     :: d_step { covered -> covered = 0 } goto flush
     :: !covered -> goto give_up_unit
     fi
  :: !leaves && !is_part_filled && lingers[me] -> goto stop_lingering

     /* close_workspace */
  :: d_step { !busy && !leaves && (is_over || (_pid == 0 && mine == ROUNDS)) -> leaves = 1 }
     goto stop_lingering
#ifdef TWO_ROUNDS
  :: d_step { leaves && mine < round -> mine++; leaves = 0 }
#endif
  :: leaves && mine == ROUNDS -> goto gone
  fi;
  goto work;

stop_lingering:
  if
  :: d_step { lingers[me] -> lingers[me] = 0 }
#ifdef FLUSH_IS_SKIPPED
     goto give_up_unit
#endif
  :: !lingers[me] -> goto work
  fi;
flush:
  flush_trays();
give_up_unit:
  release_activity();
  goto work;
gone:
  skip
}

inline push_and_close() {
  queued[0]++; unfinished = 1; closed = 1
}

active proctype host() {
  d_step { push_and_close() }
#ifdef TWO_ROUNDS
  if
  :: d_step { !finished -> cancelled = 1; queued[0] = 0; queued[1] = 0; update_status() }
  :: true
  fi;
  d_step { finished -> round++; cancelled = 0; finished = 0; has_trays = 0; push_and_close() }
#endif
}
