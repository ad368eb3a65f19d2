cmake_minimum_required(VERSION 3.25)
project(tides LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(holdfast 0.1 REQUIRED)

add_executable(holdfast-tides tides.cc)
target_link_libraries(holdfast-tides PRIVATE holdfast::holdfast)
