"""Compare models on a log, without Kafka."""

from nextclick.pipeline.evaluation.prequential import Evaluation, evaluate
from nextclick.pipeline.evaluation.results import Result

__all__ = ["Evaluation", "Result", "evaluate"]
