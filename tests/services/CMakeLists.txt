usher_add_test(services_test
  SOURCES bells_test.cpp large_objects_test.cpp narrow_test.cpp parks_test.cpp placement_test.cpp
          posts_test.cpp proxy_atomic_test.cpp proxy_barrier_test.cpp proxy_history_test.cpp
          proxy_lock_test.cpp proxy_stall_test.cpp queue_test.cpp record_test.cpp sequels_test.cpp
          slots_test.cpp strips_test.cpp trace_test.cpp type_tag_test.cpp
          ../primitives/linearizability.cpp
  LIBRARIES nlohmann_json::nlohmann_json)
