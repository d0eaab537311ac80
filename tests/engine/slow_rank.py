"""Parts that are slow on rank 0, and fail if rank 1 meanwhile waits in the default group, which is NCCL's on GPUs."""

import os
import threading
import time

import torch.distributed as dist
from mmengine.hooks import Hook
from mmseg.evaluation import IoUMetric
from mmseg.models import MixVisionTransformer
from mmseg.registry import HOOKS, METRICS, MODELS


def publish_collectives(group):
    """Keep a file as many bytes long as this rank has begun collectives."""
    while True:
        os.truncate(os.environ["COLLECTIVES"], group._get_sequence_number_for_group())
        time.sleep(0.02)


def dawdle():
    if dist.get_rank() == 0:
        time.sleep(0.3)
        ahead = os.path.getsize(os.environ["COLLECTIVES"]) - dist.group.WORLD._get_sequence_number_for_group()
        assert ahead <= 0, "rank 1 waits in the default group"


@MODELS.register_module(force=True)
class SlowBackbone(MixVisionTransformer):
    def __init__(self, **settings):
        super().__init__(**settings)
        if dist.get_rank() == 1:
            threading.Thread(target=publish_collectives, args=[dist.group.WORLD], daemon=True).start()
        dawdle()

    def init_weights(self):
        super().init_weights()
        dawdle()


@METRICS.register_module(force=True)
class SlowMetric(IoUMetric):
    def compute_metrics(self, results):
        dawdle()
        return super().compute_metrics(results)


@HOOKS.register_module(force=True)
class SlowHook(Hook):
    def before_train(self, runner):
        dawdle()

    def before_save_checkpoint(self, runner, checkpoint):
        dawdle()
