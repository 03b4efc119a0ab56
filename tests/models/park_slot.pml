/* Hand-over of one park slot between two threads that ask for a lock, and may give up at any time.
 *
 * Mirrors  claim_park_slot, park_in                         device/usher/detail/park.hpp
 *          slot_server::serve_park, withdraw_park, answer_park, run_undos
 *          mutex_service::handle, withdraw
 *
 * Every word is written and read on its own. A rival on another participant takes the lock too.
 * An unlock travels through a call slot, which call_slot.pml covers, so here it is one flag.
 * A request that follows posts or has a sequel is never withdrawn, and is only answered later.
 *
 * Checks   one holder at a time; no thread takes another request's answer; a grant that nobody
 *          took is given back, and no other; no hang.
 * Faults   SKIP_IS_IGNORED   a withdrawal whose request was never seen undoes the previous grant
 *          REUSE_TOO_EARLY   the slot is claimed before its withdrawal is answered
 */

mtype = { acquire, withdraw, done, waiting, granted, withdrawing, nobody, ours, rival };

/* The slot: the tags of each line's two words, and what the first word carries. */
byte head[2], terms[2], answer[2];
mtype head_code = acquire;
bit answer_is_ok;
bit changed; /* the arbiter looks again only after a write, so that endless polling is a hang */

/* The slot's word in the participant's memory. */
byte last_number;
bit held, withdrawn;

/* The arbiter's park_record, and the lock. */
byte number;
mtype stage = done;
bit undo;
mtype holder = nobody;
bit we_wait, rival_waits, rival_is_gone;
bit unlocking;

/* For the checks. */
byte inside;
bit answer_is_current;

inline write_head(tag, code) {
  if
  :: d_step { head[0] = tag & 3; head_code = code; changed = 1 }
     d_step { head[1] = tag & 3; changed = 1 }
  :: d_step { head[1] = tag & 3; changed = 1 }
     d_step { head[0] = tag & 3; head_code = code; changed = 1 }
  fi
}

#ifdef REUSE_TOO_EARLY
#define is_reusable true
#else
#define is_reusable (!withdrawn || (answer[0] == last_number && answer[1] == last_number))
#endif

active [2] proctype thread() {
  byte mine;
  bit timed, ok;

  do
  :: atomic {
       !held && is_reusable ->
       held = 1; mine = (last_number + 1) & 3; answer_is_current = 0;
       if :: timed = 1 :: timed = 0 fi
     }
     /* The stores are relaxed, so the terms may land after the head. */
     if
     :: d_step { terms[0] = mine; changed = 1 }
        d_step { terms[1] = mine; changed = 1 }
        write_head(mine, acquire)
     :: write_head(mine, acquire);
        d_step { terms[1] = mine; changed = 1 }
        d_step { terms[0] = mine; changed = 1 }
     fi;
     if
     :: d_step { answer[0] == mine -> assert(answer_is_current); ok = answer_is_ok }
        d_step {
          answer[1] == mine ->
          assert(ok && holder == ours && inside == 0);
          inside++; ok = 0
        }
        d_step { last_number = mine; held = 0; withdrawn = 0; mine = 0; timed = 0 }
        d_step { inside--; unlocking = 1 }
        !unlocking
     :: timed ->
        write_head((mine + 1), withdraw);
        d_step { last_number = (mine + 1) & 3; held = 0; withdrawn = 1; mine = 0; timed = 0 }
     fi
  od
}

inline answer_park(is_ok) {
  d_step {
    undo = undo || (is_ok && stage == withdrawing);
    stage = (is_ok && stage != withdrawing -> granted : done);
    answer[0] = number; answer_is_ok = is_ok; answer_is_current = 1
  }
  answer[1] = number
}

inline release_ours() {
  assert(holder == ours && inside == 0);
  if
  :: rival_waits -> holder = rival; rival_waits = 0; may_pass = 0
  :: !rival_waits && we_wait -> we_wait = 0; may_pass = 1
  :: else -> holder = nobody; may_pass = 0
  fi
}

active proctype arbiter() {
  byte seen;
  mtype code;
  bit may_pass;

  do
  :: atomic { changed -> changed = 0; seen = head[0]; code = head_code }
     if
     :: seen == number || head[1] != seen
     :: seen != number && head[1] == seen && code == withdraw ->
        d_step {
#ifndef SKIP_IS_IGNORED
          stage = (seen != ((number + 1) & 3) -> done : stage);
#endif
          number = seen; may_pass = stage == granted;
          we_wait = 0; stage = withdrawing
        }
        answer_park(may_pass)
     :: seen != number && head[1] == seen && code == acquire ->
        may_pass = terms[0] == seen;
        if
        :: may_pass && terms[1] == seen ->
           d_step { assert(!we_wait); number = seen; stage = waiting }
           if
           :: atomic { holder == nobody -> holder = ours } answer_park(1)
           :: atomic { holder != nobody -> we_wait = 1 }
           fi
        :: else
        fi
     fi;
     atomic { seen = 0; code = 0; may_pass = 0 }

  :: atomic {
       if
       :: undo -> undo = 0
       :: unlocking -> unlocking = 0
       fi;
       release_ours()
     }
     if
     :: may_pass -> answer_park(1); may_pass = 0
     :: else
     fi

  :: d_step {
       !rival_is_gone && holder != rival && !rival_waits ->
       rival_waits = holder != nobody;
       holder = (holder == nobody -> rival : holder)
     }
  :: atomic { holder == rival && !we_wait -> holder = nobody }
  :: atomic { holder == rival && we_wait -> holder = ours; we_wait = 0 } answer_park(1)
     /* Otherwise the rival's steps would hide that the threads are stuck. */
  :: atomic { !rival_is_gone -> rival_is_gone = 1 }
  od
}
