/* The end of a queue's round. One participant has two workers and a deque, and its workers may
 * leave for good at any time. Another has one worker, which stays and only takes from the host.
 *
 * Mirrors  release_activity                                 device/usher/detail/queue_state.hpp
 *          take_chunk, send_chunk                           queue_host_tier.hpp
 *          push_to_deque, pop_from_deque, send_from_deque, enter_queue,
 *          leave_queue, hand_back_deques                    queue_deques.hpp
 *          find_work, go_idle                               queue_search.hpp
 *          close_workspace                                  queue_upkeep.hpp
 *          queue_service::reserve, take, settle, post, update_status; task_pool::is_empty
 *
 * A call is one step of the arbiter. A post is applied at any later time, so a `settle` or the
 * host's `close` can overtake a `submit`. A chunk holds one task.
 *
 * Checks   the round is finished only when every task has run, and then it is; only a participant
 *          with a credit sends; no credit is returned twice.
 * Faults   RESERVED_IS_IGNORED   the arbiter forgets chunks whose `submit` has not arrived
 *          RELEASE_STORES        `release_activity` clears it without a compare-and-swap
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
byte deque;
bit locked;

/* For the checks. */
byte unfinished;
byte spawns, shares;

#ifdef RESERVED_IS_IGNORED
#define pool_is_empty (queued + lent == 0)
#else
#define pool_is_empty (queued + reserved + lent == 0)
#endif

inline update_status() {
  finished = finished || (closed && pool_is_empty && credits_out[0] + credits_out[1] == 0);
  assert(!finished || unfinished == 0)
}

inline send_task() {
  d_step { assert(credits_out[0] != 0); reserved++ }
  submits++
}

inline take_from_host() {
  d_step { queued != 0 -> queued--; lent++; credits_out[0]++ }
  d_step { credits++; units++; workspace = 1; releases++ }
}

inline release_activity() {
  d_step { assert(units != 0); units--; left = (units == 0 -> credits : 0) }
  if
  :: left == 0
  :: else ->
     d_step {
#ifdef RELEASE_STORES
       units = 0; credits = 0
#else
       left = (units == 0 && credits == left -> left : 0);
       credits = credits - left
#endif
     }
     d_step {
       assert(left <= credits_out[0]);
       credits_out[0] = credits_out[0] - left; left = 0;
       update_status()
     }
  fi
}

inline push_to_deque() {
  d_step { !locked -> locked = 1 }
  units = units + (deque == 0);
  d_step { deque++; locked = 0; workspace-- }
}

inline pop_from_deque() {
  d_step { !locked && deque != 0 -> locked = 1 }
  units = units + (deque != 1); /* an emptied deque's unit passes to the taker */
  d_step { deque--; locked = 0; workspace = 1 }
}

inline send_from_deque() {
  d_step { !locked && deque != 0 -> locked = 1 }
  send_task();
  if
  :: d_step { deque > 1 -> deque--; locked = 0 }
  :: d_step { deque == 1 -> deque--; locked = 0 } release_activity()
  fi
}

active [2] proctype worker() {
  byte workspace, left;

  workers++;
idle:
  if
  :: pop_from_deque()
  :: take_from_host()
  :: goto leave /* the round is finished, or the budget is spent */
  fi;
busy:
  do
  :: d_step { workspace != 0 && spawns < SPAWNS -> spawns++; unfinished++; workspace++ }
  :: d_step { workspace != 0 -> workspace--; unfinished-- }
     /* Sharing keeps a task in the workspace, and handing back does not; this allows both. */
  :: workspace != 0 -> push_to_deque()
  :: d_step { workspace != 0 && shares < SHARES -> shares++ } send_task(); workspace--
  :: atomic { workspace != 0 && deque != 0 && shares < SHARES -> shares++; goto give_from_deque }
  :: workspace == 0 -> release_activity(); goto idle
  od;
leave:
  atomic { workers--; left = workers == 0 }
  if
  :: atomic { left && units + credits != 0 -> left = 0 }
  :: atomic { !(left && units + credits != 0) -> left = 0; goto gone }
  fi;
hand_back:
  if
  :: (deque == 0 && !locked) || workers != 0 -> goto gone
  :: workers == 0 && !locked && deque != 0
  fi;
give_from_deque:
  if
  :: send_from_deque()
  :: else
  fi;
  if
  :: workspace != 0 -> goto busy
  :: else -> goto hand_back
  fi;
gone:
  skip
}

/* Its one worker shares nothing, so only its dealings with the arbiter are steps. */
active proctype other_participant() {
  do
  :: d_step { queued != 0 -> queued--; lent++; credits_out[1]++; releases++ }
     d_step { unfinished--; credits_out[1]--; update_status() }
  :: finished -> break
  od
}

active proctype host() {
  byte pushed;

  do
  :: d_step { pushed < SEEDS -> pushed++; unfinished++; reserved++; submits++ }
  :: d_step { pushed == SEEDS -> closed = 1; update_status() } break
  od
}

active proctype ring() {
end:
  do
  :: d_step { submits != 0 -> submits--; reserved--; queued++; update_status() }
  :: d_step { releases != 0 -> releases--; lent--; update_status() }
  od
}
