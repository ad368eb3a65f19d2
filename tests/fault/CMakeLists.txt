holdfast_test(fault SOURCES checkpoint_test.cc detection_test.cc recovery_plan_test.cc rows_test.cc
                            teams_test.cc
                    LIBRARIES holdfast_fault)
