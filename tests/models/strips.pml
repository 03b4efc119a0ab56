/* Two strips, and three groups of lanes that add through them.
 *
 * Mirrors  join_strip, look_at_strips, await_strips, send_batches, publish_results, send_strip
 *                                                          device/usher/detail/strips.hpp
 *
 * Elements 0 and 1 are in the first strip, and element 2 in the second. In each call one lane adds
 * to 0 or 1, and in two of them another lane adds to 2. Each call adds a bit of its own, so the
 * value that a lane gets names the calls that came before it. The arbiter may decline any request,
 * and its lanes then add directly. The epoch starts just below its wrap point.
 *
 * It leaves out how a group enters and leaves the strips, which crowd.hpp has.
 *
 * Checks   each element's values are those of one sequential order, in which a call comes after every
 *          call that returned before it began; the totals are exact; no hang.
 * Faults   CLOSE_IS_NOT_ATOMIC   the delegate loads and then stores a join word
 *          READERS_ARE_IGNORED   a strip is claimed before every member has read its result
 *          CLAIM_LEAVES_NO_MARK  two groups can be the delegates of one batch
 */

#define EPOCHS 4
#define FIRST_EPOCH 3
#define CLAIM 8
#define TURNS (2 * CLAIM * EPOCHS)
#define DECLINED 255
#define IN_BOTH_STRIPS 5

#define free_turn(epoch) (2 * CLAIM * (epoch))
#define next(epoch) (((epoch) + 1) % EPOCHS)
#define strip_of(element) ((element) / 2)
#define add_to_turn(strip, amount) turn[strip] = (turn[strip] + TURNS + (amount)) % TURNS

typedef element_state {
  byte epoch = FIRST_EPOCH; byte members; byte sum; /* the join word */
  byte tag = FIRST_EPOCH; byte result;
  byte value; /* at the arbiter */
  byte handed_out[2]; /* for the checks: a bit for each value that a call has got */
  byte called
};

typedef lane_state { byte element; byte epoch; byte before; bit waits };

element_state elements[3];
byte turn[2] = free_turn(FIRST_EPOCH);
byte returned;

#define own(l) elements[lanes[l].element]
#define own_strip(l) strip_of(lanes[l].element)
#define has_come(l) (lanes[l].waits && own(l).tag == next(lanes[l].epoch))
#ifdef READERS_ARE_IGNORED
#define is_free(l) (lanes[l].waits && turn[own_strip(l)] / CLAIM == 2 * lanes[l].epoch)
#else
#define is_free(l) (lanes[l].waits && turn[own_strip(l)] == free_turn(lanes[l].epoch))
#endif
#ifdef CLAIM_LEAVES_NO_MARK
#define FIRST_SHARE 0
#else
#define FIRST_SHARE CLAIM
#endif

inline join_strip(l, which) {
  d_step {
    lanes[l].element = which; lanes[l].waits = 1;
    lanes[l].epoch = own(l).epoch; lanes[l].before = own(l).sum;
    own(l).members++; own(l).sum = own(l).sum + amount
  }
}

/* The lane counts itself in the same step as it reads, which only lets the strip go on sooner. */
inline take_result(l) {
  d_step {
    has_come(l) ->
    if
    :: own(l).result == DECLINED -> old = own(l).value; own(l).value = own(l).value + amount
    :: else -> old = own(l).result + lanes[l].before
    fi;
    assert((old & amount) == 0 && (own(l).value & amount) != 0 && (old & ~own(l).value) == 0);
    assert((returned_before & own(l).called & ~old) == 0);
    assert((own(l).handed_out[old / 8] >> (old % 8) & 1) == 0);
    own(l).handed_out[old / 8] = own(l).handed_out[old / 8] | 1 << (old % 8);
    own(l).called = own(l).called | amount;
    add_to_turn(own_strip(l), -1);
    old = 0; lanes[l].waits = 0; lanes[l].element = 0; lanes[l].epoch = 0; lanes[l].before = 0
  }
}

inline claim(l) {
  d_step {
    is_free(l) ->
    first = 2 * own_strip(l); epoch = lanes[l].epoch; add_to_turn(own_strip(l), FIRST_SHARE)
  }
}

inline close(k) {
#ifdef CLOSE_IS_NOT_ATOMIC
  d_step { sums[k] = elements[first + k].sum; members = members + elements[first + k].members }
  d_step {
#else
  d_step {
    sums[k] = elements[first + k].sum; members = members + elements[first + k].members;
#endif
    elements[first + k].epoch = next(epoch); elements[first + k].members = 0;
    elements[first + k].sum = 0
  }
}

inline serve(k) {
  old = elements[first + k].value; elements[first + k].value = old + sums[k]; sums[k] = old; old = 0
}

inline publish(k) {
  d_step { elements[first + k].tag = next(epoch); elements[first + k].result = sums[k]; sums[k] = 0 }
}

inline send_strip() {
  close(0);
  if :: first == 0 -> close(1) :: else fi;
  d_step { add_to_turn(strip_of(first), members); members = 0 }
  if
  :: d_step { serve(0); if :: first == 0 -> serve(1) :: else fi }
  :: d_step { sums[0] = DECLINED; sums[1] = (first == 0 -> DECLINED : 0) }
  fi;
  publish(0);
  if :: first == 0 -> publish(1) :: else fi;
  d_step { add_to_turn(strip_of(first), 2 * CLAIM - FIRST_SHARE); first = 0; epoch = 0 }
}

proctype group(byte amount; byte last; byte element) {
  lane_state lanes[2];
  byte returned_before, old, first, epoch, members, sums[2];

  do
  :: d_step { amount <= last -> returned_before = returned }
     join_strip(0, element);
     if :: (amount & IN_BOTH_STRIPS) != 0 -> join_strip(1, 2) :: else fi;
     do
     :: take_result(0)
     :: take_result(1)
     :: if :: claim(0) :: claim(1) fi; send_strip()
     :: !lanes[0].waits && !lanes[1].waits -> break
     od;
     atomic { returned = returned | amount; amount = 2 * amount; returned_before = 0 }
  :: amount > last -> break
  od
}

init {
  atomic { run group(1, 2, 1); run group(4, 4, 0); run group(8, 8, 1) }
  _nr_pr == 1;
  assert(elements[0].value == 4 && elements[1].value == 11 && elements[2].value == IN_BOTH_STRIPS)
}
