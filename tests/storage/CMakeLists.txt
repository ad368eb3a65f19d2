find_package(pugixml REQUIRED)

holdfast_test(storage SOURCES cloud_test.cc lease_test.cc storage_test.cc LIBRARIES holdfast_storage
              pugixml::pugixml)
