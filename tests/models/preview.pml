/* A pipe's preview, for any number of trays. Two groups send, and each tray may have a preview of
 * two words or none. The positions wrap after sixteen trays.
 *
 * Mirrors  try_send_tray, find_room, wipe_preview           device/usher/detail/pipe_send.hpp
 *          poll_pipe, land_preview                          pipe_receive.hpp
 *
 * pipe.pml covers the flags and windows, so here a claim is one step and trays are freed in order.
 * The poller reads the two words and the flag in any order, and senders write the words in either.
 *
 * Checks   a preview that is accepted is that of the tray in hand; no hang.
 * Faults   NEVER_WIPED       an old preview stays until its position comes round again
 *          WIPED_EACH_WRAP   the wipe comes half as often, and a slow sender writes after it
 *          ONE_TAG_IS_READ   the poller takes the first word's tag for both
 */

#define TRAYS 2
#define POSITIONS 16
#define SERIALS (2 * POSITIONS) /* tells a tray from the last one that had its position */

#ifdef WIPED_EACH_WRAP
#define WIPE_SPAN POSITIONS
#else
#define WIPE_SPAN (POSITIONS / 2)
#endif

#define tag_of(serial) ((serial) % POSITIONS + 1)
#define after(serial, count) (((serial) + (count)) % SERIALS)

byte next, limit; /* the sender's window */
bit polling;
byte freed;        /* the first tray that is not, which is also the one that the poller awaits */
bit ready[TRAYS];

byte tag[2], payload[2];

inline write_word(word) {
  d_step { tag[word] = tag_of(serial); payload[word] = serial }
}

inline wipe_word(word) {
  d_step { tag[word] = 0; payload[word] = 0 }
}

active [2] proctype sender() {
  byte serial;

  do
  :: d_step { next != limit -> serial = next; next = after(next, 1) }
     if
     :: write_word(0); write_word(1)
     :: write_word(1); write_word(0)
     :: skip
     fi;
     d_step { ready[serial % TRAYS] = 1; serial = 0 }
  :: d_step {
       next == limit && !polling && limit != after(freed, TRAYS) ->
       polling = 1; serial = after(freed, TRAYS)
     }
#ifndef NEVER_WIPED
     if
     :: serial / WIPE_SPAN != limit / WIPE_SPAN -> wipe_word(0); wipe_word(1)
     :: else
     fi;
#endif
     d_step { limit = serial; polling = 0; serial = 0 }
  od
}

#ifdef ONE_TAG_IS_READ
#define is_named(word) (word == 1 || tag[word] == tag_of(freed))
#else
#define is_named(word) (tag[word] == tag_of(freed))
#endif

inline read_word(word) {
  d_step {
    (has_read & (1 << word)) == 0 ->
    has_read = has_read | (1 << word);
    is_refused = is_refused || !is_named(word);
    is_wrong = is_wrong || payload[word] != freed
  }
}

/* A reading whose flag is not ready changes nothing, so the flag is a guard. */
active proctype poller() {
  byte has_read;
  bit is_refused, is_wrong;

  do
  :: read_word(0)
  :: read_word(1)
  :: d_step { (has_read & 4) == 0 && ready[freed % TRAYS] -> has_read = has_read | 4 }
  :: d_step {
       has_read == 7 ->
       assert(is_refused || !is_wrong);
       ready[freed % TRAYS] = 0; freed = after(freed, 1);
       has_read = 0; is_refused = 0; is_wrong = 0
     }
  od
}
