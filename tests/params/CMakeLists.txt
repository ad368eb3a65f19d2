holdfast_test(params SOURCES thread_pool_test.cc optimizer_test.cc progress_test.cc row_table_test.cc
                             tree_test.cc versions_test.cc clipping_test.cc
              LIBRARIES holdfast_params)
