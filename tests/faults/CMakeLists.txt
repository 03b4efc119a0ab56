usher_add_portable_test(faults_test
  SOURCES expect.cpp failure_test.cpp limits_test.cpp misuse_test.cpp pause_test.cpp
          shutdown_test.cpp)
usher_add_portable_test(crash_test SOURCES crash_test.cpp)
