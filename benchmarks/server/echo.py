"""The latency baseline: copy each click to the output topic with bare confluent-kafka."""

import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

broker, name, partitions, _ = sys.argv[1:]
common = {"bootstrap.servers": broker, "socket.nagle.disable": True}
producer = Producer(common | {"linger.ms": 0, "enable.idempotence": True})
consumer = Consumer(common | {"group.id": f"{name}-echo", "enable.auto.commit": False})
consumer.assign(
    [TopicPartition(f"{name}-clicks", n, OFFSET_BEGINNING) for n in range(int(partitions))]
)
while True:
    if (message := consumer.poll(1)) and not message.error():
        producer.produce(f"{name}-recommendations", message.value(), message.key())
        producer.poll(0)
