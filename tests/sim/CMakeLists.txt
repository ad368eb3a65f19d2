add_library(holdfast_sim STATIC cluster.cc disk.cc growth.cc nemesis.cc network.cc process.cc
                                promises.cc scenario.cc simulation.cc toy.cc)
target_link_libraries(holdfast_sim PUBLIC holdfast_launch)

add_executable(simulate simulate.cc)
target_link_libraries(simulate PRIVATE holdfast_sim)
add_executable(simulate_growth simulate_growth.cc)
target_link_libraries(simulate_growth PRIVATE holdfast_sim)

holdfast_test(sim SOURCES sim_test.cc LIBRARIES holdfast_sim)
