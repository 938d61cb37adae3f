"""The scalars in a TensorBoard event file.

tensorboardX has the message types too, but importing it imports torch. These are the fields that are needed.
"""

import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

_MESSAGES = """
name: "event.proto"
message_type {
  name: "Event"
  field { name: "wall_time" number: 1 type: TYPE_DOUBLE }
  field { name: "step" number: 2 type: TYPE_INT64 }
  field { name: "summary" number: 5 type_name: "Summary" }
}
message_type { name: "Summary" field { name: "value" number: 1 type_name: "Value" label: LABEL_REPEATED } }
message_type {
  name: "Value"
  field { name: "tag" number: 1 type: TYPE_BYTES }
  field { name: "simple_value" number: 2 type: TYPE_FLOAT }
  field { name: "tensor" number: 8 type_name: "Tensor" }
}
message_type {
  name: "Tensor"
  field { name: "dtype" number: 1 type: TYPE_INT32 }
  field { name: "content" number: 4 type: TYPE_BYTES }
  field { name: "floats" number: 5 type: TYPE_FLOAT label: LABEL_REPEATED }
  field { name: "doubles" number: 6 type: TYPE_DOUBLE label: LABEL_REPEATED }
}
"""
_FORMATS = {(1, 4): "<f", (2, 8): "<d"}
"""Of a tensor that is one number, by its type and its size."""
_HEADER, _CHECKSUM = 12, 4


class Scalar(NamedTuple):
    time: float
    step: int
    tag: str
    value: float


def read_scalars(file: Path) -> Iterator[Scalar]:
    """Up to a record that is still being written, or was cut short."""
    content, end = file.read_bytes(), 0
    while len(content) >= (start := end + _HEADER):
        end = start + struct.unpack_from("<Q", content, start - _HEADER)[0] + _CHECKSUM
        if end > len(content):
            return
        try:
            event = _event_type().FromString(content[start : end - _CHECKSUM])
        except DecodeError:
            return
        for value in event.summary.value:
            if len(numbers := _numbers(value)) == 1:
                yield Scalar(event.wall_time, event.step, value.tag.decode(errors="replace"), numbers[0])


def _numbers(value: Any) -> list[float]:
    if value.HasField("simple_value"):
        return [value.simple_value]
    tensor = value.tensor
    layout = _FORMATS.get((tensor.dtype, len(tensor.content)))
    return list(struct.unpack(layout, tensor.content)) if layout else [*tensor.floats, *tensor.doubles]


@cache
def _event_type() -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_MESSAGES, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
