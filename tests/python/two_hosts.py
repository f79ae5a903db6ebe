"""Two hosts, each a network namespace with a name of its own, beside a site's login host."""

import contextlib

from site_of_hosts import Site
from support import CALLSIGN, eventually

ADDRESSES = {"alpha": "10.77.0.2", "beta": "10.77.0.3"}


@contextlib.contextmanager
def two_hosts(folder, module):
    """Gives the site, whose cluster "default" has a worker with one CPU on each host."""
    with contextlib.ExitStack() as stack:
        site = Site(folder, ["ip"])
        stack.callback(site.close)
        site.shell(
            "ip link add hub type bridge; ip address add 10.77.0.1/24 dev hub; ip link set hub up"
        )
        for host, address in ADDRESSES.items():
            site.shell(f"""
                ip netns add {host}
                ip link add {host} type veth peer name eth0 netns {host}
                ip link set {host} master hub up
                ip -n {host} address add {address}/24 dev eth0
                ip -n {host} link set eth0 up
                ip -n {host} link set lo up
            """)
            on_host = ["ip", "netns", "exec", host, "unshare", "--uts", "bash", "-c"]
            worker = [CALLSIGN, "worker", "--module", module, "--cpus", 1, "--listen", address]
            stack.enter_context(
                site.start(*on_host, f'hostname {host}; exec "$@" 2>{host}.log', "-", *worker)
            )
            eventually(lambda host=host: host in site.callsign("status", check=False).stdout)
        yield site
