# awk [-v planted=1] -f check_ordering.awk FILE.ptx
#
# Checks the rules that each kernel of ordering.cu states, over every path through its PTX:
#
#   some A B [unless C ...]     a path leads from an A to a B, with no C between them
#   never A B [unless C ...]    no path does
#
# Events:
#   start                       the kernel's entry
#   send                        a message to the arbiter: a two-word store at system scope
#   acquire, poll               a two-word load at system scope, acquiring or relaxed
#   fault                       a one-word store at system scope: a failure, or a pipe's flag
#   fault_fence                 a system fence straight after that, which nearly every kernel has
#   fence                       any other system fence
#   local_fence, local_store    a fence and a store at device scope
#   write                       a plain store to global memory
#
# Kernels named planted_* break their rules. They are checked alone, if `planted` is set.

function event_of(instruction) {
  if (instruction ~ /^st\.relaxed\.sys.*\.v2\./) return "send"
  if (instruction ~ /^st\.relaxed\.sys/) return "fault"
  if (instruction ~ /^ld\.acquire\.sys.*\.v2\./) return "acquire"
  if (instruction ~ /^ld\.relaxed\.sys.*\.v2\./) return "poll"
  if (instruction ~ /^fence\.(acq_rel|sc)\.sys/) return previous == "fault" ? "fault_fence" : "fence"
  if (instruction ~ /^fence\.(acq_rel|sc)\.gpu/) return "local_fence"
  if (instruction ~ /^st\.(relaxed|release)\.gpu/) return "local_store"
  if (instruction ~ /^st\./ && instruction !~ /\.(local|param|shared)/) return "write"
  return ""
}

# Adds a node to the kernel's graph. Control falls through to the next, unless it `ends` there.
function add_node(what, label, ends) {
  event[++nodes] = what
  jump[nodes] = label
  falls[nodes] = !ends
  previous = what
}

# Whether a path leads from a `from` to a `to`, past none of the events in `barred`.
function has_path(from, to, barred,    stack, seen, depth, at, i, count, after) {
  for (at = 1; at <= nodes; ++at) if (event[at] == from) stack[++depth] = at
  while (depth > 0) {
    at = stack[depth--]
    count = 0
    if (falls[at] && at < nodes) after[++count] = at + 1
    if (jump[at] != "") after[++count] = node_of[jump[at]]
    for (i = 1; i <= count; ++i) {
      if (event[after[i]] == to) return 1
      if (!(event[after[i]] in barred) && !seen[after[i]]++) stack[++depth] = after[i]
    }
  }
  return 0
}

function complain(what) {
  print kernel " " what
  ++broken
}

function check_rule(rule,    word, count, barred, i) {
  count = split(rule, word, " ")
  for (i = 5; i <= count; ++i) barred[word[i]] = 1
  if (has_path(word[2], word[3], barred) != (word[1] == "some")) complain("breaks: " rule)
  ++checked
}

function check_kernel(    i) {
  if (kernel == "" || (kernel ~ /^planted_/) != (planted != "")) return
  if (rule_count == 0) complain("states no rule")
  if (opaque != "") complain("has control flow that this cannot follow: " opaque)
  for (i = 1; i <= rule_count; ++i) check_rule(rules[i])
}

/\.(entry|func) / {
  check_kernel()
  kernel = opaque = ""
  if (sub(/.*\.entry /, "") && sub(/\(.*/, "")) kernel = $0
  nodes = rule_count = 0
  add_node("start")
  next
}

sub(/^[ \t]*\/\/ rule: /, "") { rules[++rule_count] = $0; next }

sub(/:$/, "", $1) { add_node(""); node_of[$1] = nodes; next }

{
  sub(/;.*/, "")
  guarded = $1 ~ /^@/
  instruction = guarded ? $2 : $1
  if (instruction ~ /^bra(\.|$)/) add_node("", $NF, !guarded)
  else if (instruction ~ /^(ret|exit|trap)$/) add_node("", "", !guarded)
  else if (instruction ~ /^(call|brx)(\.|$)/) opaque = instruction
  else if (event_of(instruction) != "") add_node(event_of(instruction))
}

END {
  check_kernel()
  print broken + 0, "of", checked + 0, "rules are broken"
  exit broken > 0 || checked == 0
}
