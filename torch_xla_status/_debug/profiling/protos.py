"""The protobuf classes for the messages that protos.textproto describes."""

from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

_SCHEMA = Path(__file__).with_suffix(".textproto").read_text()
# Every class is kept: protobuf 4.22 to 4.24 crashes if a nested message's class has been freed.
_CLASSES = message_factory.GetMessages(
    [text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())],
    descriptor_pool.DescriptorPool(),
)
Space, Hlo = _CLASSES["Space"], _CLASSES["Hlo"]
FREE = 1  # The `kind` of a HeapEvent that frees. The others allocate, or share what is allocated.
