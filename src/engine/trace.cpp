#include "engine/trace.hpp"

#include <array>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <locale>
#include <map>

#include <boost/lockfree/spsc_queue.hpp>

#include "support/stop_flag.hpp"
#include "support/thread.hpp"

namespace usher::detail {
namespace {

/// The length of the well-formed UTF-8 sequence that starts `text`, or zero.
std::size_t utf8_length(std::string_view text) {
  const auto lead = static_cast<u8>(text[0]);
  if (lead < 0x80) return 1;
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  u32 point = lead & (0xffU >> (length + 1));
  for (const char next : text.substr(1, length - 1)) {
    if ((static_cast<u8>(next) & 0xc0) != 0x80) return 0;
    point = point << 6 | (static_cast<u8>(next) & 0x3fU);
  }
  const u32 least = length == 4 ? 0x1'0000 : length == 3 ? 0x800 : 0x80;
  return point >= least && point <= 0x10'ffff && point >> 11 != 0x1b ? length : 0;
}

}  // namespace

struct trace_event {
  trace_mark mark;
  u64 time;
  name_text object;
  name_text participant;
};

std::string json_string(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string quoted = "\"";
  while (!text.empty()) {
    const auto first = static_cast<u8>(text[0]);
    const std::size_t length = utf8_length(text);
    if (length == 0) {
      quoted += "\\ufffd";
    } else if (first < 0x20 || first == '"' || first == '\\') {
      quoted.append("\\u00").append({digits[first >> 4], digits[first & 15U]});
    } else {
      quoted += text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return quoted + '"';
}

class trace_writer::file {
 public:
  file(const std::string& path, std::size_t ring_events)
      : path_{path}, out_{path}, ring_{ring_events} {
    if (!out_) throw error{errc::system_error, "cannot write the trace file " + path};
    out_.imbue(std::locale::classic());  // the program's own locale may put commas in numbers
    out_ << std::fixed << std::setprecision(3) << R"({"traceEvents":[)" << '\n'
         << R"({"ph":"M","pid":0,"name":"process_name","args":{"name":"arbiter"}})";
    thread_ = {"usher-trace", [this] {
                 while (stop_.sleep_for(std::chrono::milliseconds{2})) write_pending();
               }};
  }

  ~file() {
    stop_.raise();
    thread_.join();
    write_pending();
    out_ << "\n]," << R"("otherData":{"dropped_events":)" << dropped_ << "}}\n";
    if (!out_.flush()) std::cerr << "usher: the trace file " << path_ << " is incomplete\n";
  }

  file(const file&) = delete;
  file& operator=(const file&) = delete;

  void add(const trace_event& next) { dropped_ += ring_.push(next) ? 0U : 1U; }

 private:
  void write_pending() {
    ring_.consume_all([this](const trace_event& next) { write(next); });
  }

  [[nodiscard]] double microseconds(u64 time) const {
    return static_cast<double>(time - std::min(time, start_)) / 1e3;
  }

  /// Each participant is a process on the timeline.
  std::size_t process_for(const std::string& participant) {
    const auto [place, added] = processes_.try_emplace(participant, processes_.size() + 1);
    if (added) {
      out_ << ",\n"
              R"({"ph":"M","pid":)"
           << place->second << R"(,"name":"process_name","args":{"name":)"
           << json_string(participant) << "}}";
    }
    return place->second;
  }

  std::ostream& begin(char phase, const std::string& name, std::size_t process, u64 time) {
    return out_ << ",\n"
                   R"({"ph":")"
                << phase << R"(","name":)" << json_string(name) << R"(,"pid":)" << process
                << R"(,"tid":0,"ts":)" << microseconds(time);
  }

  void write(const trace_event& next) {
    constexpr std::array<const char*, 5> words{"hold", "wait", "idle", "steal", "depth"};
    const trace_mark& mark = next.mark;
    const char* word = words.at(static_cast<std::size_t>(mark.what));
    const std::string name = word + (" " + next.object.str());
    if (mark.what == trace_mark::kind::depth) {
      begin('C', name, 0, next.time) << R"(,"args":{"tasks":)" << mark.value << "}}";
      return;
    }
    const std::size_t process = process_for(next.participant.str());
    if (mark.what == trace_mark::kind::steal) {
      begin('i', name, process, next.time)
          << R"(,"cat":"steal","s":"p","args":{"tasks":)" << mark.value << "}}";
      return;
    }
    // Asynchronous spans, since one participant's may overlap without nesting.
    ++spans_;
    for (const char phase : {'b', 'e'}) {
      begin(phase, name, process, phase == 'b' ? mark.since : next.time)
          << R"(,"cat":")" << word << R"(","id":)" << spans_ << R"(,"args":{"index":)" << mark.value
          << "}}";
    }
  }

  std::string path_;
  std::ofstream out_;
  boost::lockfree::spsc_queue<trace_event> ring_;
  u64 start_ = now();
  u64 dropped_ = 0;
  u64 spans_ = 0;
  std::map<std::string, std::size_t> processes_;
  stop_flag stop_;
  joining_thread thread_;
};

trace_writer::trace_writer(const std::string& path, std::size_t ring_events)
    : file_{std::make_unique<file>(path, ring_events)} {}

trace_writer::~trace_writer() = default;

void trace_writer::add(const trace_mark& mark, u64 time, std::string_view object,
                       std::string_view participant) {
  trace_event next{mark, time, {}, {}};
  next.object.assign(object);
  next.participant.assign(participant);
  file_->add(next);
}

}  // namespace usher::detail
