"""The fields that we read of the profiler's output, as classes of the protobuf library.

The numbers are those of OpenXLA's xplane.proto, hlo.proto and xla_data.proto, whose own Python
classes come only with TensorFlow.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field is `name=number:type`, and `*` makes it repeated.
_MESSAGES = {
    "Space": "planes=1:Plane*",
    "Plane": "name=2:string lines=3:Line* event_kinds=4:EventEntry* stat_kinds=5:StatEntry*",
    "Line": "name=2:string timestamp_ns=3:int64 events=4:Event*",
    "Event": "kind=1:int64 offset_ps=2:int64 duration_ps=3:int64 stats=4:Stat*",
    "Stat": "kind=1:int64 unsigned=3:uint64 signed=4:int64 data=6:bytes",
    "EventEntry": "key=1:int64 value=2:EventKind",
    "EventKind": "name=2:string display_name=4:string stats=5:Stat*",
    "StatEntry": "key=1:int64 value=2:StatKind",
    "StatKind": "name=2:string",
    "Hlo": "module=1:Module assignment=3:Assignment",
    "Module": "computations=3:Computation* entry_id=6:int64",
    "Computation": "instructions=2:Instruction* id=5:int64 root_id=6:int64",
    "Instruction": "name=1:string opcode=2:string shape=3:Shape metadata=7:Metadata"
    " parameter_number=9:int64 id=35:int64 operand_ids=36:int64* called_ids=38:int64*",
    "Shape": "sizes=3:int64*",
    "Metadata": "op_name=2:string",
    "Assignment": "buffers=1:Buffer* allocations=3:Allocation* traces=4:HeapTrace*",
    "Buffer": "id=1:int64 size=2:int64 defined_at=3:Position",
    "Position": "instruction_id=4:int64",
    "Allocation": "size=2:int64 is_thread_local=3:bool is_parameter=5:bool"
    " is_result=7:bool color=8:int64 assigned=9:Assigned*",
    "Assigned": "buffer_id=1:int64 offset=2:int64 size=3:int64",
    "HeapTrace": "events=1:HeapEvent*",
    "HeapEvent": "kind=1:int64 buffer_id=2:int64",
}
FREE = 1  # Of a HeapEvent. The others allocate, or share what is allocated.


def _pool() -> Any:
    fields = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="profile.proto", syntax="proto3")
    for message, declarations in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for declaration in declarations.split():
            name, number, kind = declaration.rstrip("*").replace("=", ":").split(":")
            label = fields.LABEL_REPEATED if declaration.endswith("*") else fields.LABEL_OPTIONAL
            field = described.field.add(name=name, number=int(number), label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = fields.TYPE_MESSAGE, kind
            else:
                field.type = fields.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _pool()
Space, Hlo = (
    message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name)) for name in ("Space", "Hlo")
)
