"""Writes a record that no Kafka client would."""

import socket
import struct
import time


def produce_header_name(bootstrap, topic, name):
    """One record with no key or value, and one header: a Produce request, version 3."""
    record = bytes([0, 0, 0, 1, 1, 2, len(name) * 2]) + name + b"\x02x"  # lengths are zigzag
    now = int(time.time() * 1000)
    checked = struct.pack(">hiqqqhiiB", 0, 0, now, now, -1, -1, -1, 1, len(record) * 2) + record
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc32c(checked)) + checked
    request = struct.pack(">hhihhhiih", 0, 3, 1, 0, -1, -1, 30_000, 1, len(topic)) + topic.encode()
    request += struct.pack(">iii", 1, 0, len(batch)) + batch
    host, port = bootstrap.rsplit(":", 1)
    with socket.create_connection((host, int(port)), timeout=30) as broker:
        broker.sendall(struct.pack(">i", len(request)) + request)
        answer = broker.makefile("rb").read(24 + len(topic))
    assert answer[-2:] == b"\0\0", "the broker refused the record"


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF
