"""The network of a peer's processes, in a namespace from `unshare --map-root-user --net`."""

import fcntl
import socket
import struct
import sys
from pathlib import Path


def raise_loopback() -> None:
    """With the congestion control that Holdfast chooses within a host."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this must run in an empty network namespace")
    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS, IFF_UP
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
    Path("/proc/sys/net/ipv4/tcp_congestion_control").write_text("reno")
