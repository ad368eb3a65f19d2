# cmake -DROOT=FOLDER -DVERSION=... -DTOOLCHAIN=... -DOUTPUT=FILE -P build_id.cmake: writes the source
# that defines build_id(), unless it is up to date. The id goes by the files' contents, so it needs no
# git, and a change to the docs or the tests leaves it as it is.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/layers.cmake)

set(sources CMakeLists.txt)
foreach(folder IN LISTS HOLDFAST_LAYERS ITEMS cmake include python/holdfast)
  file(GLOB_RECURSE found RELATIVE ${ROOT} ${ROOT}/${folder}/*)
  list(APPEND sources ${found})
endforeach()
list(FILTER sources INCLUDE REGEX "(\\.(cc|cmake|cu|h|py)|CMakeLists\\.txt)$")
# Editors keep hidden files beside the sources.
list(FILTER sources EXCLUDE REGEX "/\\.")
list(REMOVE_DUPLICATES sources)
list(SORT sources)

set(digests "${TOOLCHAIN}\n")
foreach(source IN LISTS sources)
  file(SHA256 ${ROOT}/${source} digest)
  string(APPEND digests "${digest} ${source}\n")
endforeach()
string(SHA256 digest "${digests}")
string(SUBSTRING ${digest} 0 12 digest)

file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
#include "launch/supervisor/build_id.h"

std::string_view holdfast::build_id() { return "@VERSION@+@digest@"; }
]])
