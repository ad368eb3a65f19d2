"""Hosts in network namespaces, joined by a switch that nothing else can reach."""

import socket
import subprocess
import sys
from collections.abc import Sequence

from loopback import TIMEOUT

SWITCH = "192.0.2.254"
LISTEN = f"""
import socket
listener = socket.socket()
listener.bind(("{SWITCH}", 0))
socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno()])
"""


class NoNamespacesError(Exception):
    pass


class Namespace:
    def __init__(self, unshare: Sequence[str]) -> None:
        self.keeper = subprocess.Popen(
            [*unshare, "--net", "sh", "-c", "echo ready; read -r _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert self.keeper.stdout
        if (line := self.keeper.stdout.readline()) != "ready\n":
            self.close()
            raise NoNamespacesError(line)
        self.enter = ["nsenter", f"-t{self.keeper.pid}", "--user", "--preserve-credentials", "-n"]

    def run(self, script: str) -> None:
        subprocess.run([*self.enter, "sh", "-ec", script], check=True, timeout=TIMEOUT)

    def close(self) -> None:
        self.keeper.communicate(timeout=TIMEOUT)


class Network:
    """Raises NoNamespacesError if this user cannot make one here."""

    def __init__(self, hosts: int) -> None:
        self.switch = Namespace(["unshare", "--map-root-user"])
        self.hosts: list[Namespace] = []
        try:
            self.switch.run(
                f"ip link add name switch up type bridge; ip address add {SWITCH}/24 dev switch"
            )
            for number in range(hosts):
                self.add_host(number)
        except subprocess.CalledProcessError as error:
            self.close()
            raise NoNamespacesError(str(error)) from error

    def add_host(self, number: int) -> None:
        host = Namespace([*self.switch.enter, "unshare"])
        self.hosts.append(host)
        self.switch.run(
            f"ip link add name port{number} up master switch "
            f"type veth peer name eth0 netns {host.keeper.pid}"
        )
        host.run(
            f"ip link set lo up; ip address add {self.address(number)}/24 dev eth0; "
            "ip link set eth0 up"
        )

    @staticmethod
    def address(host: int) -> str:
        return f"192.0.2.{host + 1}"

    def bound_socket(self) -> socket.socket:
        """A socket on the switch, through which this process can serve the hosts."""
        near, far = socket.socketpair()
        with near, far:
            command = [*self.switch.enter, sys.executable, "-c", LISTEN]
            subprocess.run(command, stdin=far.fileno(), check=True, timeout=TIMEOUT)
            return socket.socket(fileno=socket.recv_fds(near, 1, 1)[1][0])

    def cut_off(self, host: int) -> None:
        """Packets vanish, and no socket is told."""
        self.switch.run(f"ip link set port{host} nomaster")

    def heal(self, host: int) -> None:
        self.switch.run(f"ip link set port{host} master switch")

    def close(self) -> None:
        for namespace in (*self.hosts, self.switch):
            namespace.close()
