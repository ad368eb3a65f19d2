# What scripts/wheel gives scikit-build-core in place of the project: it compiles nothing, and
# installs from the build in HOLDFAST_BUILD, whose configuration stays as it is.
cmake_minimum_required(VERSION 3.25)
project(holdfast_prebuilt LANGUAGES NONE)
install(SCRIPT ${HOLDFAST_BUILD}/cmake_install.cmake COMPONENT wheel)
