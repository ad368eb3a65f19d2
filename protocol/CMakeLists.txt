find_package(Boost 1.81 REQUIRED)

holdfast_library(protocol
  SOURCES actor.cc codec.cc evaluation_messages.cc master_link.cc parcel.cc peer.cc shard_client.cc
  PUBLIC holdfast_net holdfast_params holdfast_storage
  PRIVATE Boost::headers)
