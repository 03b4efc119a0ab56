# Spin models of the protocols. Each must hold, and each fault planted in it must be caught.

find_program(USHER_SPIN spin)
find_program(USHER_SPIN_CC NAMES gcc clang cc)

# usher_check_model(NAME MODEL EXPECTED MACRO ...): see check_model.sh.
function(usher_check_model name model expected)
  if(NOT USHER_SPIN OR NOT USHER_SPIN_CC)
    usher_add_skipped_test(model_${name} "it needs Spin and a C compiler" LABELS no_sanitizer)
    return()
  endif()
  list(TRANSFORM ARGN PREPEND -D)
  add_test(NAME model_${name}
    COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/check_model.sh" "${USHER_SPIN}" "${USHER_SPIN_CC}"
            "${CMAKE_CURRENT_SOURCE_DIR}/${model}.pml" "${expected}" ${ARGN})
  set_tests_properties(model_${name} PROPERTIES LABELS no_sanitizer TIMEOUT 300)
endfunction()

set(violation "assertion violated")
set(hang "invalid end state")

usher_check_model(call_slot call_slot holds)
usher_check_model(call_slot_fault_shared_tag call_slot "${violation}" CELLS_SHARE_HEAD_TAG)
usher_check_model(call_slot_fault_pair call_slot "${violation}" PAIR_IN_ORDER)
usher_check_model(call_slot_fault_late_word call_slot "${violation}" SECOND_WORD_IS_LATE)
usher_check_model(call_slot_fault_flipped_word call_slot "${violation}" SECOND_WORD_FLIPS)
usher_check_model(call_slot_fault_turn call_slot "${violation}" TURN_PASSES_EARLY)

usher_check_model(warp_slots warp_slots holds)
usher_check_model(warp_slots_fault_ticket warp_slots "${hang}" TICKET_IS_DROPPED)
usher_check_model(warp_slots_fault_turn warp_slots "${violation}" TURN_PASSES_EARLY)
usher_check_model(warp_slots_fault_torn warp_slots "${violation}" TORN_SLOT_IS_PASSED)
usher_check_model(warp_slots_fault_wrap warp_slots "${violation}" WRAP_IS_UNEVEN)

usher_check_model(park_slot park_slot holds)
usher_check_model(park_slot_fault_skip park_slot "${violation}" SKIP_IS_IGNORED)
usher_check_model(park_slot_fault_reuse park_slot "${hang}" REUSE_TOO_EARLY)

usher_check_model(funnel funnel holds)
usher_check_model(funnel_folded funnel holds FOLDED)
usher_check_model(funnel_four_cells funnel holds CELLS=4)
usher_check_model(funnel_folded_four_cells funnel holds FOLDED CELLS=4)
usher_check_model(funnel_fault_close funnel "${violation}" CLOSE_IS_NOT_ATOMIC)
usher_check_model(funnel_fault_readers funnel "${hang}" READERS_ARE_IGNORED)

usher_check_model(strips strips holds)
usher_check_model(strips_fault_close strips "${violation}" CLOSE_IS_NOT_ATOMIC)
usher_check_model(strips_fault_readers strips "${hang}" READERS_ARE_IGNORED)
usher_check_model(strips_fault_claim strips "${violation}" CLAIM_LEAVES_NO_MARK)

usher_check_model(termination termination holds)
usher_check_model(termination_fault_reserved termination "${violation}" RESERVED_IS_IGNORED)
usher_check_model(termination_fault_release termination "${violation}" RELEASE_STORES)

usher_check_model(rounds rounds holds)
usher_check_model(rounds_fault_vote rounds "${violation}" CREDIT_AT_OWN_VOTE)
usher_check_model(rounds_fault_post rounds "${violation}" ARRIVAL_PASSES_POST)
usher_check_model(rounds_fault_units rounds "${violation}" WORKERS_ADD_UNITS)

usher_check_model(pipe pipe holds)
usher_check_model(pipe_spins pipe holds SPINS)
usher_check_model(pipe_flushes pipe holds FLUSHES)
usher_check_model(pipe_both_ways pipe holds BOTH_WAYS)
usher_check_model(pipe_fault_flag pipe "${violation}" FLAG_BEFORE_DATA)
usher_check_model(pipe_fault_ship pipe "${violation}" SHIP_AT_LAST_PLACE)
usher_check_model(pipe_fault_free pipe "${violation}" FREE_BEFORE_READ)
usher_check_model(pipe_fault_full pipe "${hang}" BOTH_WAYS FULL_SENDER_WAITS)

usher_check_model(preview preview holds)
usher_check_model(preview_fault_never preview "${violation}" NEVER_WIPED)
usher_check_model(preview_fault_seldom preview "${violation}" WIPED_EACH_WRAP)
usher_check_model(preview_fault_tag preview "${violation}" ONE_TAG_IS_READ)

usher_check_model(mailbox mailbox holds)
usher_check_model(mailbox_one_block mailbox holds ONE_BLOCK)
usher_check_model(mailbox_two_pipes mailbox holds TWO_PIPES)
usher_check_model(mailbox_both_ways mailbox holds BOTH_WAYS)
usher_check_model(mailbox_fault_early_end mailbox "${violation}" END_BEFORE_FRONT)
usher_check_model(mailbox_fault_all_read mailbox "${violation}" ALL_READ_TOO_EARLY)
usher_check_model(mailbox_fault_old_end mailbox "${violation}" END_HAS_NO_PHASE)
usher_check_model(mailbox_fault_counter mailbox "${violation}" COUNTER_IS_KEPT)
usher_check_model(mailbox_fault_cap mailbox "${violation}" COUNT_IS_UNCAPPED)
usher_check_model(mailbox_fault_watch mailbox "${hang}" BOTH_WAYS SCOUT_ONLY_WATCHES)

usher_check_model(pipe_termination pipe_termination holds)
usher_check_model(pipe_termination_two_rounds pipe_termination holds TWO_ROUNDS)
usher_check_model(pipe_termination_fault_scan pipe_termination "${violation}" PIPES_ARE_NOT_SCANNED)
usher_check_model(pipe_termination_fault_flush pipe_termination "${violation}" FLUSH_IS_SKIPPED)
usher_check_model(pipe_termination_fault_free pipe_termination "${violation}" FREE_BEFORE_COVER)
usher_check_model(pipe_termination_fault_linger pipe_termination "${hang}" LINGERS_TWICE)
usher_check_model(pipe_termination_fault_label pipe_termination "${violation}"
                  TWO_ROUNDS FLUSH_IN_OWN_ROUND)
