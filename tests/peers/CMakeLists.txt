# What the Python tests beside this file run.
add_executable(peer_driver driver.cc)
target_link_libraries(peer_driver PRIVATE holdfast_model holdfast_test_support)
add_executable(row_driver row_driver.cc)
target_link_libraries(row_driver PRIVATE holdfast_model holdfast_test_support)
