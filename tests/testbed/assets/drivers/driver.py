"""Stands in for the Python language host.

Serves the program in the working directory to `pulumi --client`, on the server that the Automation API
uses for inline programs. Prints its port, then runs until killed.
"""

import os
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from pulumi.automation._server import LanguageServer
from pulumi.runtime._grpc_settings import _GRPC_CHANNEL_OPTIONS
from pulumi.runtime.proto import language_pb2, language_pb2_grpc, plugin_pb2


class Host(LanguageServer):
    def GetRequiredPackages(self, request: object, context: object) -> language_pb2.GetRequiredPackagesResponse:
        """The real host asks pip. The answer decides the default provider of a component's children."""
        package = plugin_pb2.PackageDependency(kind="resource", name="kubernetes", version=sys.argv[1])
        return language_pb2.GetRequiredPackagesResponse(packages=[package])


def program() -> None:
    sys.path.insert(0, os.getcwd())
    runpy.run_path("__main__.py", run_name="__main__")


server = grpc.server(ThreadPoolExecutor(max_workers=4), options=_GRPC_CHANNEL_OPTIONS)
language_pb2_grpc.add_LanguageRuntimeServicer_to_server(Host(program), server)
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(port, flush=True)
server.wait_for_termination()
