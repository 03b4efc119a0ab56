# Everything above the driver interface is plain C++, so that tests can run it on described machines.
usher_add_library(usher_doctor_core
  SOURCES
    analysis.cpp
    causes.cpp
    cliques.cpp
    command.cpp
    names.cpp
    pci.cpp
    probe.cpp
    report_json.cpp
    report_table.cpp
    system.cpp
  LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json)
# Nothing in it is hot. It is installed, and -O0 would switch off a packager's _FORTIFY_SOURCE.
if(USHER_SANITIZE)
  target_compile_options(usher_doctor_core PRIVATE -O0)
elseif(NOT MSVC)
  target_compile_options(usher_doctor_core PRIVATE -Og)
endif()

# The checks of usher itself. Tests run them on CPU participants.
usher_add_library(usher_doctor_checks SOURCES group_check.cu usher_check.cu)

if(USHER_WITH_CUDA)
  set(driver_sources cuda_driver.cu cuda_inventory.cu)
else()
  set(driver_sources absent_driver.cpp)
endif()

usher_add_program(usher-doctor
  SOURCES main.cpp ${driver_sources}
  LIBRARIES usher_doctor_checks usher_doctor_core)
