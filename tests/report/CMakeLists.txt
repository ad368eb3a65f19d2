holdfast_test(report SOURCES meter_test.cc watching_test.cc LIBRARIES holdfast_report)
