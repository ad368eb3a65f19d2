find_package(Boost 1.81 REQUIRED CONFIG)
find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(pugixml REQUIRED)

holdfast_library(
  PRIVATE Boost::headers CURL::libcurl OpenSSL::Crypto nlohmann_json::nlohmann_json
          pugixml::pugixml)
