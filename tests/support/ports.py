"""A port for a server that must be told its own."""

import socket


def free_port():
    """Left in TIME_WAIT, so that the system gives it to no one who doesn't name it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()
    return address[1]
