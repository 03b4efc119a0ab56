# The lane-level algorithms of the device headers, on simulated warps.
usher_add_test(lanes_test
  SOURCES calls_test.cpp front_test.cpp narrow_test.cpp pipe_test.cpp preview_test.cpp queue_test.cpp
          shared_tray_test.cpp spare_test.cpp strips_test.cpp)
