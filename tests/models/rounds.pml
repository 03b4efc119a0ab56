/* Tasks that workers carry from round to round in `drain_rounds`. One team has two workers, and
 * another has one. Each worker has at most one task, which may leave one to the next round. The
 * host may cancel at any time.
 *
 * Mirrors  count_carried, carry_to_meeting, unload_carried   device/usher/detail/queue_rounds.hpp
 *          release_activity                                  queue_state.hpp
 *          queue_service::note_carried, next_round, admit_carried, settle, update_status
 *
 * Checks   a round is finished only when its tasks have run, or after a cancel; a task runs in its
 *          own round; no credit is returned that was not lent; all workers leave, with one result.
 * Faults   CREDIT_AT_OWN_VOTE     a team is lent its credit only when its own request is served
 *          ARRIVAL_PASSES_POST    the meeting does not wait for the teams' posts
 *          WORKERS_ADD_UNITS      each worker counts its own unit, once it has heard of the round
 */

#define ROUNDS 3
#define GO 1
#define FINISHED 2
#define CANCELLED 3

/* The arbiter. Round 0 is over, and has left each worker a task. */
byte round;
bit finished = 1, was_cancelled;
byte credits_out[2], announced[2];
byte arrivals, votes_to_come, answer;
bit granted[2];
byte post[2]; /* one more than the tasks of a `carry` that is on its way */

/* The teams. */
byte units[2], credits[2], carrying[2], checked_in[2];
byte heard_round[2], verdict[2];

/* For the checks. */
byte unfinished, next_tasks = 3, result;

inline update_status() {
  finished = finished || credits_out[0] + credits_out[1] == 0;
  assert(!finished || unfinished == 0)
}

inline lend(who) {
  credits_out[who] = credits_out[who] + (announced[who] != 0 && answer == GO);
  announced[who] = 0
}

inline vote() {
  if
  :: votes_to_come == 0 ->
     assert(finished);
     votes_to_come = 2;
     answer = (was_cancelled -> CANCELLED : (announced[0] + announced[1] == 0 -> FINISHED : GO));
     unfinished = (was_cancelled -> 0 : next_tasks);
     round++; next_tasks = 0; finished = 0; was_cancelled = 0;
#ifndef CREDIT_AT_OWN_VOTE
     lend(0); lend(1)
#endif
  :: else
  fi;
#ifdef CREDIT_AT_OWN_VOTE
  lend(team);
#endif
  votes_to_come--;
  update_status()
}

inline arrive_for_team() {
  d_step { brought = carrying[team]; carrying[team] = 0; checked_in[team] = 0; post[team] = brought + 1 }
#ifndef ARRIVAL_PASSES_POST
  post[team] == 0;
#endif
  d_step {
    arrivals++;
    if
    :: arrivals == 2 -> arrivals = 0; granted[0] = 1; granted[1] = 1
    :: else
    fi
  }
  d_step { granted[team] -> granted[team] = 0; vote(); mine = answer }
  if
  :: brought != 0 && mine == GO ->
#ifdef WORKERS_ADD_UNITS
     credits[team]++
#else
     d_step { credits[team]++; units[team] = units[team] + brought }
#endif
  :: else
  fi;
  d_step { verdict[team] = mine; heard_round[team]++; brought = 0 }
}

inline release_activity() {
  d_step {
    units[team]--;
    left = (units[team] == 0 -> credits[team] : 0);
    credits[team] = credits[team] - left
  }
  d_step {
    assert(left <= credits_out[team]);
    credits_out[team] = credits_out[team] - left;
    if
    :: left != 0 -> update_status()
    :: else
    fi;
    left = 0
  }
}

proctype worker(byte team, size) {
  bit task = 1, is_last;
  byte own_round, brought, mine, left;

  do
  :: carrying[team] = carrying[team] + task;
     d_step { checked_in[team]++; is_last = checked_in[team] == size }
     if
     :: is_last -> arrive_for_team()
     :: else
     fi;
     d_step { heard_round[team] == own_round + 1 -> own_round++; mine = verdict[team] }
     if
     :: mine != GO -> break
     :: else
     fi;
     if
     :: task ->
#ifdef WORKERS_ADD_UNITS
        units[team]++;
#endif
        atomic {
          assert(round == own_round && !finished);
          unfinished--;
          if
          :: round < ROUNDS -> next_tasks++
          :: task = 0
          fi
        }
        release_activity()
     :: else
     fi;
     finished
  od;
  atomic { assert(result == 0 || result == mine); result = mine }
}

active [2] proctype ring() {
end:
  do
  :: d_step { post[_pid] != 0 -> announced[_pid] = post[_pid] - 1; post[_pid] = 0 }
  od
}

/* Tasks that have begun still run, so here a cancel only drops those for the next round. */
init {
  atomic { run worker(0, 2); run worker(0, 2); run worker(1, 1) }
  if
  :: was_cancelled = 1
  :: skip
  fi
}
