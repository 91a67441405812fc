"""A sender made of bare bytes (PS3.8 9.3), to do what no library would."""

import socket
import struct

from pydicom.uid import ComputedRadiographyImageStorage, ExplicitVRLittleEndian

from tests.support.radiographs import to_bytes

ACCEPTED, REJECTED, DATA, ABORTED = 2, 3, 4, 7


def _item(kind, value):
    return struct.pack(">BxH", kind, len(value)) + value


def pdu(kind, body):
    return struct.pack(">BxL", kind, len(body)) + body


def value(data, *, command=False, last=True):
    return struct.pack(">LBB", len(data) + 2, 1, command | last << 1) + data


def store_command(uid, sop_class=ComputedRadiographyImageStorage):
    fields = {
        0x2: sop_class.encode(),
        0x100: b"\1\0",
        0x110: b"\7\0",
        0x700: b"\0\0",
        0x800: b"\0\0",
        0x1000: uid,
    }
    padded = {tag: data + b"\0" * (len(data) % 2) for tag, data in fields.items()}
    body = b"".join(struct.pack("<HHL", 0, tag, len(data)) + data for tag, data in padded.items())
    return value(struct.pack("<HHLL", 0, 0, 4, len(body)) + body, command=True)


def data_set(dataset):
    file = to_bytes(dataset)
    return file[144 + struct.unpack_from("<L", file, 140)[0] :]


class RawSender(socket.socket):
    def __init__(self, port, source="127.0.0.1"):
        super().__init__()
        self.settimeout(60)
        self.bind((source, 0))
        self.connect(("127.0.0.1", port))

    def associate(self, title=b"RAW" + b" " * 13, sop_class=ComputedRadiographyImageStorage):
        syntaxes = _item(0x30, sop_class.encode()) + _item(0x40, ExplicitVRLittleEndian.encode())
        user = _item(0x51, struct.pack(">L", 16384)) + _item(0x52, b"1.2.3")
        items = (
            _item(0x10, b"1.2.840.10008.3.1.1.1") + _item(0x20, b"\1\0\0\0" + syntaxes) + _item(0x50, user)
        )
        self.sendall(pdu(1, struct.pack(">Hxx16s16s32x", 1, b"CXR_PACS", title) + items))
        return self.answer()[0]

    def answer(self):
        """The next PDU's type and body, or None once the connection is closed."""
        try:
            kind, length = struct.unpack(">BxL", self.recv(6, socket.MSG_WAITALL))
        except (struct.error, ConnectionError):
            return None, b""
        with self.makefile("rb", buffering=0) as stream:
            return kind, stream.read(length)

    def status(self):
        kind, body = self.answer()
        assert kind == DATA
        return struct.unpack_from("<H", body, body.index(b"\0\0\0\x09\2\0\0\0") + 8)[0]

    def store(self, data, uid=b"1.2.3.4", sop_class=ComputedRadiographyImageStorage):
        self.sendall(pdu(DATA, store_command(uid, sop_class)) + pdu(DATA, value(data)))
        return self.status()
