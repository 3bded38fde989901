"""Algorithms: sessions, recommenders, the list policy and training. No Kafka here."""
