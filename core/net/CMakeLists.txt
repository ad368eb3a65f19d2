find_package(Boost 1.81 REQUIRED CONFIG)
find_package(OpenSSL 3 REQUIRED)

holdfast_library(
  # It configures Asio by macros.
  ALONE reactor.cc
  PRIVATE Boost::headers OpenSSL::SSL)

add_executable(wire_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/wire.cc)
target_link_libraries(wire_bench PRIVATE holdfast_net)
