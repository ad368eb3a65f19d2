holdfast_test(http SOURCES server_test.cc LIBRARIES holdfast_http holdfast_report)
