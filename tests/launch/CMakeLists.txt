holdfast_test(launch SOURCES donor_test.cc hostfile_test.cc launchers_test.cc
              LIBRARIES holdfast_launch)
