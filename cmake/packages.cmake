# pip cannot install what the build needs of the system. So this names all that is missing at once,
# as scripts/packages.sh does. It looks for files, since other systems have other packages.
function(holdfast_require_packages)
  set(needs
    libboost1.81-dev=boost/pfr.hpp
    libbz2-dev=bzlib.h
    libcli11-dev=CLI/CLI.hpp
    libcurl4-openssl-dev=curl/curl.h
    libdnnl-dev=oneapi/dnnl/dnnl.hpp
    libexif-dev=libexif/exif-data.h
    libfast-float-dev=fast_float/fast_float.h
    libfmt-dev=fmt/core.h
    libhowardhinnant-date-dev=date/date.h
    libhwy-dev=hwy/highway.h
    libisal-dev=isa-l/igzip_lib.h
    libjpeg62-turbo-dev=jpeglib.h
    liblzma-dev=lzma.h
    libpng-dev=png.h
    libprotozero-dev=protozero/pbf_reader.hpp
    libpugixml-dev=pugixml.hpp
    libspdlog-dev=spdlog/spdlog.h
    libssl-dev=openssl/ssl.h
    libtomlplusplus-dev=toml++/toml.h
    libutf8proc-dev=utf8proc.h
    libwebp-dev=webp/demux.h
    libxxhash-dev=xxhash.h
    libzstd-dev=zstd.h
    nlohmann-json3-dev=nlohmann/json.hpp
    zlib1g-dev=zlib.h)

  set(missing "")
  find_program(compiler NAMES c++ g++ clang++ NO_CACHE)
  if(NOT compiler AND NOT CMAKE_CXX_COMPILER AND "$ENV{CXX}" STREQUAL "")
    list(APPEND missing g++)
  endif()
  find_program(mpicc mpicc HINTS ${MPI_HOME} ENV MPI_HOME PATH_SUFFIXES bin NO_CACHE)
  if(mpicc)
    # Debian has this program without the headers too.
    execute_process(COMMAND ${mpicc} --showme:incdirs OUTPUT_VARIABLE mpi_folders ERROR_QUIET)
    separate_arguments(mpi_folders UNIX_COMMAND "${mpi_folders}")
  endif()
  foreach(need IN LISTS needs ITEMS libopenmpi-dev=mpi.h)
    string(REPLACE = ";" need ${need})
    list(POP_FRONT need package header)
    unset(folder)
    find_path(folder ${header} PATHS ${mpi_folders} ENV CPATH
              PATH_SUFFIXES ${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu NO_CACHE)
    if(NOT folder)
      list(APPEND missing ${package})
    endif()
  endforeach()

  if(missing)
    list(JOIN missing " " missing)
    message(FATAL_ERROR "Building Holdfast needs system packages that are missing. On Debian 12, run\n"
                        "  sudo apt-get install ${missing}\n"
                        "and elsewhere install their equivalents. The wheel needs none of them.")
  endif()
endfunction()
