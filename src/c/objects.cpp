// The C interface to objects, whose types are known only at run time.
#include <algorithm>
#include <array>
#include <string_view>

#include "c/handles.hpp"
#include "services/scalar.hpp"

namespace usher::detail::c {
namespace {

/// An object whose owner is a class of C++, and whose ref host threads have no use for.
template <class Owner>
struct owned : usher_object {
  template <class... Arguments>
  explicit owned(const object_request& asked, Arguments... arguments)
      : owner{asked.owner, arguments..., asked.name} {}

  u64 ref(const usher_participant* who, [[maybe_unused]] u64 party, usher_ref& into) override {
    if constexpr (requires { owner.parties(); }) {
      return store_ref(owner.ref(require_participant(who), party), into);
    } else {
      return store_ref(owner.ref(require_participant(who)), into);
    }
  }

  Owner owner;
};

/// One that host threads call too.
template <class Owner>
struct callable : owned<Owner> {
  using owned<Owner>::owned;

  u64 ref(const usher_participant* who, u64 party, usher_ref& into) override {
    if (who != nullptr) return owned<Owner>::ref(who, party, into);
    const Owner& mine = this->owner;
    using ref_type = decltype(mine.ref(who->who));
    const binding& at = access::object_of(mine).host();
    if constexpr (requires { mine.host_ref(); }) {
      return store_ref(mine.host_ref(), into);
    } else if constexpr (std::is_same_v<Owner, work_range>) {
      const u64 workers = larger<u64>(access::object_of(mine).attached_workers(), 4);
      return store_ref(access::make<ref_type>(at, mine.size(), workers), into);
    } else if constexpr (requires { mine.size(); }) {
      return store_ref(access::make<ref_type>(at, mine.size()), into);
    } else {
      return store_ref(access::make<ref_type>(at), into);
    }
  }
};

template <class T>
struct array_object final : callable<atomic_array<T>> {
  using callable<atomic_array<T>>::callable;

  void transfer(const usher_participant* /*who*/, int how, u64 first, u64 count,
                void* elements) override {
    T* const values = static_cast<T*>(elements);
    if (how == USHER_FILL) return this->owner.fill(*values);
    if (how == USHER_COPY_TO) return this->owner.copy_to({values, count}, first);
    this->owner.copy_from({values, count}, first);
  }
};

template <class T>
struct tally_object final : owned<tally<T>> {
  using owned<tally<T>>::owned;

  void transfer(const usher_participant* who, int how, u64 first, u64 count,
                void* elements) override {
    if (how == USHER_FILL) return this->owner.clear();
    if (how == USHER_COPY_TO) return this->owner.copy_to({static_cast<T*>(elements), count}, first);
    usher_object::transfer(who, how, first, count, elements);
  }
};

template <class Owner>
struct lock_object final : callable<Owner> {
  using callable<Owner>::callable;

  u64 command(int what, u64 value) override {
    if (what != USHER_RECOVER) return usher_object::command(what, value);
    if constexpr (std::is_same_v<Owner, mutex>) {
      this->owner.recover();
    } else {
      this->owner.recover(value);
    }
    return 0;
  }
};

struct range_object final : callable<work_range> {
  using callable::callable;

  u64 command(int what, u64 value) override {
    if (what == USHER_PROGRESS) return owner.progress();
    if (what != USHER_RESET) return usher_object::command(what, value);
    owner.resume_from(value);
    return 0;
  }
};

// The refs of the next three have one layout for every type.

struct buffer_object final : usher_object {
  explicit buffer_object(const object_request& asked)
      : entry{asked.owner,
              asked.name,
              {.kind = "buffer",
               .element_bytes = asked.element_bytes(),
               .size = asked.first,
               .type_tag = hash_text(asked.layout.c_str())}} {}

  u64 ref(const usher_participant* who, u64 /*party*/, usher_ref& into) override {
    const port to = entry.bind(require_participant(who)).to;
    return store_ref(access::make<buffer_ref<char>>(to, entry.pinned(&who->who), entry.spec().size),
                     into);
  }

  void* data(const usher_participant* who) override {
    if (who != nullptr) static_cast<void>(entry.bind(who->who));
    return entry.pinned(who == nullptr ? nullptr : &who->who);
  }

  object entry;
};

struct local_object final : usher_object {
  explicit local_object(const object_request& asked)
      : arrays{asked.owner, asked.first, asked.element_bytes()} {}

  u64 ref(const usher_participant* who, u64 /*party*/, usher_ref& into) override {
    const auto [to, first] = arrays.of(require_participant(who));
    return store_ref(access::make<local_buffer_ref<char>>(to, first, arrays.size()), into);
  }

  void* data(const usher_participant* who) override {
    return arrays.of(require_participant(who)).data;
  }

  void transfer(const usher_participant* who, int how, u64 first, u64 count,
                void* elements) override {
    const participant& target = require_participant(who);
    if (how == USHER_FILL) return arrays.fill(target, elements);
    if (how == USHER_COPY_TO) return arrays.read(target, first, count, elements);
    arrays.write(target, first, count, elements);
  }

  local_arrays arrays;
};

struct mailbox_object final : usher_object {
  explicit mailbox_object(const object_request& asked)
      : entry{asked.owner, asked.name, asked.carrier_spec("mailbox")} {}

  u64 ref(const usher_participant* who, u64 party, usher_ref& into) override {
    return store_ref(
        access::make<mailbox_ref<u32>>(take_part(entry, require_participant(who), party)), into);
  }

  object entry;
};

scalar scalar_in(const object_request& asked) {
  constexpr std::array<std::string_view, 6> layouts{"4:i4", "4:u4", "8:i8", "8:u8", "4:f4", "8:f8"};
  const auto found = std::ranges::find(layouts, asked.layout);
  if (found != layouts.end()) return static_cast<scalar>(found - layouts.begin());
  throw error{errc::invalid_argument, "it holds a 32- or 64-bit integer, float or double",
              asked.name.text()};
}

template <class T>
std::unique_ptr<usher_object> open_typed(std::string_view kind, const object_request& asked) {
  const u64 size = asked.first;
  if (kind == "atomic") return std::make_unique<callable<atomic<T>>>(asked, from_bits<T>(size));
  if (kind == "atomic_array")
    return std::make_unique<array_object<T>>(asked, size, from_bits<T>(asked.second));
  if (kind == "exchange")
    return std::make_unique<owned<usher::exchange<T>>>(asked, size, asked.second);
  if (asked.second > static_cast<u64>(reduction::max))
    throw error{errc::invalid_argument, "no such reduction", asked.name.text()};
  return std::make_unique<tally_object<T>>(asked, size, static_cast<reduction>(asked.second));
}

std::unique_ptr<usher_object> open_kind(std::string_view kind, const object_request& asked) {
  const u64 size = asked.first;
  if (kind == "mutex") return std::make_unique<lock_object<mutex>>(asked);
  if (kind == "mutex_array") return std::make_unique<lock_object<mutex_array>>(asked, size);
  if (kind == "counting_semaphore")
    return std::make_unique<callable<counting_semaphore>>(asked, size);
  if (kind == "barrier") return std::make_unique<callable<barrier>>(asked, size);
  if (kind == "work_range") return std::make_unique<range_object>(asked, size);
  if (kind == "buffer") return std::make_unique<buffer_object>(asked);
  if (kind == "local_buffer") return std::make_unique<local_object>(asked);
  if (kind == "mailbox") return std::make_unique<mailbox_object>(asked);
  if (kind == "work_queue") return open_queue(asked);
  if (kind != "atomic" && kind != "atomic_array" && kind != "exchange" && kind != "tally")
    throw error{errc::invalid_argument, "no such kind of object: " + std::string{kind}};
  std::unique_ptr<usher_object> made;
  with_scalar(scalar_in(asked), [&]<class T>(T) { made = open_typed<T>(kind, asked); });
  return made;
}

}  // namespace
}  // namespace usher::detail::c

int usher_object_open(usher_arbiter* arbiter, const char* kind, const char* name,
                      const char* layout, uint64_t first, uint64_t second, usher_object** made) {
  return usher::detail::c::guarded([&] {
    const char* const fields = layout == nullptr ? "" : layout;
    *made = usher::detail::c::open_kind(kind, {arbiter->arbiter, name, fields, first, second})
                .release();
  });
}

int usher_object_ref(usher_object* object, const usher_participant* who, uint64_t party,
                     usher_ref* ref, uint64_t* bytes) {
  using namespace usher::detail;
  return c::guarded([&] {
    if (object != nullptr) {
      *bytes = object->ref(who, party, *ref);
    } else {
      *bytes =
          c::store_ref(access::backend_of(c::require_participant(who))->port_to(no_object), *ref);
    }
  });
}

int usher_object_data(usher_object* object, const usher_participant* who, void** data) {
  return usher::detail::c::guarded([&] { *data = object->data(who); });
}

int usher_object_transfer(usher_object* object, const usher_participant* who, int how,
                          uint64_t first, uint64_t count, void* elements) {
  return usher::detail::c::guarded([&] { object->transfer(who, how, first, count, elements); });
}

int usher_object_command(usher_object* object, int command, uint64_t value, uint64_t* result) {
  return usher::detail::c::guarded([&] { *result = object->command(command, value); });
}
