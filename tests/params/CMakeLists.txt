holdfast_test(params SOURCES clipping_test.cc optimizer_test.cc progress_test.cc row_table_test.cc
                             torch_rule_test.cc tree_test.cc versions_test.cc
              LIBRARIES holdfast_params)
