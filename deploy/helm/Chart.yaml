apiVersion: v2
name: nextclick
description: A streaming session-based recommender on Kafka
version: 0.1.0
appVersion: 0.1.0
