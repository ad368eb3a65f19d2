add_library(holdfast_sim STATIC cluster.cc disk.cc growth.cc nemesis.cc network.cc process.cc
                                invariants.cc scenario.cc simulation.cc reference.cc toy.cc
                                toy_folder.cc)
target_link_libraries(holdfast_sim PUBLIC holdfast_supervisor)

add_executable(simulate simulate.cc)
target_link_libraries(simulate PRIVATE holdfast_sim)
add_executable(simulate_growth simulate_growth.cc)
target_link_libraries(simulate_growth PRIVATE holdfast_sim)

holdfast_test(sim SOURCES sim_test.cc LIBRARIES holdfast_sim)

holdfast_test(scenarios
              SOURCES scenarios_test.cc script.cc script_setup.cc scripted_run.cc transcript.cc
              LIBRARIES holdfast_sim)
target_compile_definitions(scenarios_test PRIVATE HOLDFAST_SOURCE="${PROJECT_SOURCE_DIR}")
# CTest lists the cases again only when the program is newer than its list.
file(GLOB scenarios CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/scenarios/*.txt)
set_target_properties(scenarios_test PROPERTIES LINK_DEPENDS "${scenarios}")

# The files that look at many replicas, lanes or shards are built again to count the blocks of code
# that they run, and take the place of the libraries' own.
set(counted fault/membership.cc fault/placement.cc master/master.cc master/monitor.cc
            fault/planner.cc fault/straggler_policy.cc master/eval_run.cc core/params/tree.cc
            core/protocol/shard_client.cc ps/primary.cc ps/server.cc worker/async_strategy.cc
            ps/async_order.cc ps/committer.cc ps/pull_responder.cc ps/sync_order.cc
            worker/sync_strategy.cc)
list(TRANSFORM counted PREPEND ${PROJECT_SOURCE_DIR}/)
set_source_files_properties(${counted}
  TARGET_DIRECTORY holdfast_fault holdfast_master holdfast_params holdfast_protocol holdfast_ps
                   holdfast_worker
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(holdfast_counted OBJECT ${counted})
target_link_libraries(holdfast_counted PUBLIC holdfast_supervisor)
target_compile_options(holdfast_counted PRIVATE -O1 -fsanitize-coverage=trace-pc)
set_target_properties(holdfast_counted PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
holdfast_test(growth SOURCES growth_test.cc LIBRARIES holdfast_counted holdfast_sim)
