"""Kafka through confluent-kafka: everything but the consumer group, which is Faust's."""
