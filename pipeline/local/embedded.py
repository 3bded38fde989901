"""The Kafka-protocol cluster inside librdkafka, on loopback.

It keeps 5 MiB per partition in memory and drops older records in silence. It neither compacts nor
creates topics on request, and aborted transactions stay visible. That is enough for one replay.
"""

import ctypes
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from confluent_kafka import cimpl

from nextclick.agents.kafka.topics import Topic

PARTITION_BYTES = 5 * 2**20
_PRODUCER = 0
# Symbols are looked up through the extension, which links whichever librdkafka it was built with.
_library = ctypes.CDLL(cimpl.__file__)


def _call(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(_library, f"rd_kafka_{name}")
    function.restype = result
    return function(*arguments)


@contextmanager
def embedded_cluster(topics: Iterable[Topic]) -> Iterator[str]:
    """Run a cluster with these topics, and give its address."""
    no_error_text = (None, c_size_t(0))
    config = c_void_p(_call("conf_new", c_void_p))
    _call("conf_set", c_int, config, b"log_level", b"3", *no_error_text)
    client = c_void_p(_call("new", c_void_p, _PRODUCER, config, *no_error_text))
    cluster = c_void_p(_call("mock_cluster_new", c_void_p, client, 1))
    try:
        _call("mock_group_initial_rebalance_delay_ms", None, cluster, 0)
        for topic in topics:
            _call("mock_topic_create", c_int, cluster, topic.name.encode(), topic.partitions, 1)
        yield _call("mock_cluster_bootstraps", c_char_p, cluster).decode()
    finally:
        _call("mock_cluster_destroy", None, cluster)
        _call("destroy", None, client)
