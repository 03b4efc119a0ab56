/* The end of a queue's round. One participant has two workers and a shelf, and its workers may
 * leave for good at any time. Another has one worker, which stays and only takes from the host.
 *
 * Mirrors  retire                                           device/usher/detail/queue_state.hpp
 *          take_chunk, send_chunk                           queue_host_tier.hpp
 *          shelve, unshelve, send_from_shelf, enter_queue,
 *          leave_queue, hand_back_shelves                   queue_shelves.hpp
 *          find_work, go_idle, close_desk                   queue_upkeep.hpp
 *          queue_service::reserve, take, settle, post, review; task_pool::is_empty
 *
 * A call is one step of the arbiter. A post is applied at any later time, so a `settle` or the
 * host's `close` can overtake a `submit`. A chunk holds one task.
 *
 * Checks   the round is finished only when every task has run, and then it is; only a participant
 *          with a credit sends; no credit is returned twice.
 * Faults   RESERVED_IS_IGNORED   the arbiter forgets chunks whose `submit` has not arrived
 *          RETIRE_STORES         `retire` clears the activity without a compare-and-swap
 */

#define SEEDS 2
#define SPAWNS 1
#define SHARES 1 /* tasks given to the host before leaving; unbounded, credits would be too */

/* The arbiter. */
byte queued, reserved, lent;
byte credits_out[2];
bit closed, finished;
byte submits, releases; /* posts on their way */

/* The first participant. */
byte units, credits; /* the two halves of `activity` */
byte workers;
byte shelf;
bit locked;

/* For the checks. */
byte unfinished;
byte spawns, shares;

#ifdef RESERVED_IS_IGNORED
#define pool_is_empty (queued + lent == 0)
#else
#define pool_is_empty (queued + reserved + lent == 0)
#endif

inline review() {
  finished = finished || (closed && pool_is_empty && credits_out[0] + credits_out[1] == 0);
  assert(!finished || unfinished == 0)
}

inline send_task() {
  d_step { assert(credits_out[0] != 0); reserved++ }
  submits++
}

inline take_from_host() {
  d_step { queued != 0 -> queued--; lent++; credits_out[0]++ }
  d_step { credits++; units++; desk = 1; releases++ }
}

inline retire() {
  d_step { assert(units != 0); units--; left = (units == 0 -> credits : 0) }
  if
  :: left == 0
  :: else ->
     d_step {
#ifdef RETIRE_STORES
       units = 0; credits = 0
#else
       left = (units == 0 && credits == left -> left : 0);
       credits = credits - left
#endif
     }
     d_step {
       assert(left <= credits_out[0]);
       credits_out[0] = credits_out[0] - left; left = 0;
       review()
     }
  fi
}

inline shelve() {
  d_step { !locked -> locked = 1 }
  units = units + (shelf == 0);
  d_step { shelf++; locked = 0; desk-- }
}

inline unshelve() {
  d_step { !locked && shelf != 0 -> locked = 1 }
  units = units + (shelf != 1); /* an emptied shelf's unit passes to the taker */
  d_step { shelf--; locked = 0; desk = 1 }
}

inline send_from_shelf() {
  d_step { !locked && shelf != 0 -> locked = 1 }
  send_task();
  if
  :: d_step { shelf > 1 -> shelf--; locked = 0 }
  :: d_step { shelf == 1 -> shelf--; locked = 0 } retire()
  fi
}

active [2] proctype worker() {
  byte desk, left;

  workers++;
idle:
  if
  :: unshelve()
  :: take_from_host()
  :: goto leave /* the round is finished, or the budget is spent */
  fi;
busy:
  do
  :: d_step { desk != 0 && spawns < SPAWNS -> spawns++; unfinished++; desk++ }
  :: d_step { desk != 0 -> desk--; unfinished-- }
     /* Sharing keeps a task on the desk, and handing back does not; this allows both. */
  :: desk != 0 -> shelve()
  :: d_step { desk != 0 && shares < SHARES -> shares++ } send_task(); desk--
  :: atomic { desk != 0 && shelf != 0 && shares < SHARES -> shares++; goto give_from_shelf }
  :: desk == 0 -> retire(); goto idle
  od;
leave:
  atomic { workers--; left = workers == 0 }
  if
  :: atomic { left && units + credits != 0 -> left = 0 }
  :: atomic { !(left && units + credits != 0) -> left = 0; goto gone }
  fi;
hand_back:
  if
  :: (shelf == 0 && !locked) || workers != 0 -> goto gone
  :: workers == 0 && !locked && shelf != 0
  fi;
give_from_shelf:
  if
  :: send_from_shelf()
  :: else
  fi;
  if
  :: desk != 0 -> goto busy
  :: else -> goto hand_back
  fi;
gone:
  skip
}

/* Its one worker shares nothing, so only its dealings with the arbiter are steps. */
active proctype other_participant() {
  do
  :: d_step { queued != 0 -> queued--; lent++; credits_out[1]++; releases++ }
     d_step { unfinished--; credits_out[1]--; review() }
  :: finished -> break
  od
}

active proctype host() {
  byte pushed;

  do
  :: d_step { pushed < SEEDS -> pushed++; unfinished++; reserved++; submits++ }
  :: d_step { pushed == SEEDS -> closed = 1; review() } break
  od
}

active proctype ring() {
end:
  do
  :: d_step { submits != 0 -> submits--; reserved--; queued++; review() }
  :: d_step { releases != 0 -> releases--; lent--; review() }
  od
}
