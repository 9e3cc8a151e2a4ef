"""Starting a server that is to be stopped before it is up."""


def spawn(server):
    with server.log.open("a") as log:
        server.process = server.command.spawn_installed(
            "serve", "--port", server.port, stdout=log, stderr=log
        )
