holdfast_test(launch SOURCES hostfile_test.cc launchers_test.cc LIBRARIES holdfast_launch)
