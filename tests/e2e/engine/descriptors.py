"""Writes the wire contract that Pulumi's Python package was compiled from, as a FileDescriptorSet."""

import sys

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from pulumi.runtime import proto

files = FileDescriptorSet()
for name, module in vars(proto).items():
    if name.endswith("_pb2"):
        module.DESCRIPTOR.CopyToProto(files.file.add())
sys.stdout.buffer.write(files.SerializeToString())
