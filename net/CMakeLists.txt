find_package(Boost 1.81 REQUIRED CONFIG)
find_package(OpenSSL 3 REQUIRED)

holdfast_library(net
  SOURCES acceptor.cc connector.cc doorbell.cc endpoint.cc event_loop.cc frame_reader.cc frame_writer.cc
          handshake.cc job_key.cc link.cc listener.cc rationed_log.cc receive_pool.cc
          resolver.cc socket.cc task_thread.cc tls_stream.cc
  # It configures Asio by macros.
  ALONE reactor.cc
  PUBLIC holdfast_base
  PRIVATE Boost::headers OpenSSL::SSL)

add_executable(wire_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/wire.cc)
target_link_libraries(wire_bench PRIVATE holdfast_net)
