// usher inside plugins that a program loads and unloads.
#include <dlfcn.h>

#include "processes/child.hpp"
#include "support/catch.hpp"

namespace usher::test {
namespace {

/// A copy of the plugin's file, so that each is a module of its own.
class plugin {
 public:
  plugin() {
    const unique_name name;
    const auto copy = std::filesystem::path{USHER_TEST_PLUGIN}.replace_filename(name.text);
    std::filesystem::copy_file(USHER_TEST_PLUGIN, copy);
    handle_ = dlopen(copy.c_str(), RTLD_NOW | RTLD_LOCAL);
    std::filesystem::remove(copy);
    expect(handle_ != nullptr, "cannot load the plugin");
  }

  template <class Result, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(handle_, name))(arguments...);
  }

  void unload() const { expect(dlclose(handle_) == 0); }

 private:
  void* handle_;
};

TEST_CASE("two copies of usher in one process tell its threads apart", "[plugins]") {
  child program{[] {
    const plugin first;
    const plugin second;
    void* lock = first.call<void*>("make_lock");
    std::thread{[&] {
      first.call<void>("take_lock", lock);
      // If each copy counted threads for itself, one of these would get the holder's number.
      for (int stranger = 0; stranger < 8; ++stranger) {
        int code = 0;
        std::thread{[&] { code = second.call<int>("release_lock", lock); }}.join();
        expect(code == static_cast<int>(errc::not_held), "another thread released the lock");
      }
      expect(second.call<int>("release_lock", lock) == 0);
    }}.join();
  }};
  CHECK(program.wait() == 0);
}

TEST_CASE("a plugin may be unloaded while usher's threads run", "[plugins]") {
  child program{[] {
    const plugin only;
    only.call<void*>("make_lock");
    only.unload();
    std::this_thread::sleep_for(300ms);
  }};
  CHECK(program.wait() == 0);
}

}  // namespace
}  // namespace usher::test
