# Only scripts/lint builds this, after it has installed the headers.
add_library(tidy_plugin MODULE EXCLUDE_FROM_ALL tidy_plugin.cc)
target_include_directories(tidy_plugin SYSTEM PRIVATE /usr/lib/llvm-19/include)
target_compile_options(tidy_plugin PRIVATE -O0 -fno-rtti)
