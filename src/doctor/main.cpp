#include <iostream>

#include "doctor/command.hpp"

int main(int argc, char** argv) {
  namespace doctor = usher::doctor;
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const auto gpus = doctor::make_system_driver();
    return doctor::run_command(arguments, {*gpus, doctor::check_usher, "/", std::cout, std::cerr});
  } catch (const std::exception& failure) {
    std::cerr << "usher-doctor: " << failure.what() << '\n';
    return doctor::exit_failure;
  }
}
