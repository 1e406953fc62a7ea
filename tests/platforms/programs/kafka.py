"""Runs librdkafka's mock cluster, with one broker and the topic `jobs` of three partitions.

Arguments: the library's path, and the port that the broker tells its clients to use.
"""

import ctypes
import signal
import sys

library = ctypes.CDLL(sys.argv[1])
library.rd_kafka_new.restype = ctypes.c_void_p
library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p

error = ctypes.create_string_buffer(512)
client = ctypes.c_void_p(library.rd_kafka_new(0, None, error, len(error)))
cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(client, 1))
library.rd_kafka_mock_topic_create(cluster, b"jobs", 3, 1)
address = library.rd_kafka_mock_cluster_bootstraps(cluster).decode()
library.rd_kafka_mock_broker_set_host_port(cluster, 1, b"127.0.0.1", int(sys.argv[2]))
print(f"listening on {address}", flush=True)
signal.pause()
