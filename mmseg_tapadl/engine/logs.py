"""What a run prints."""

import re
import time
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import LogProcessor, Runner

_LONGEST_SILENCE = 20  # seconds, after which the next step prints its progress


class BriefLogProcessor(LogProcessor):
    """A `LogProcessor` that leaves scalars with a slash in their name, such as `adl/layer3`, to the visualiser.

    Of a validation's scores, only those of single classes are left out.
    """

    def get_log_after_iter(self, runner: Runner, batch_idx: int, mode: str) -> tuple[dict[str, Any], str]:
        scalars, line = super().get_log_after_iter(runner, batch_idx, mode)
        return scalars, re.sub(r" +[^\s:]+/[^\s:]+: \S+", "", line).rstrip()

    def get_log_after_epoch(self, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], str]:
        scalars, line = super().get_log_after_epoch(*args, **kwargs)
        for name in filter(re.compile("(^|/)IoU/").search, scalars):
            line = re.sub(rf" +{re.escape(name)}: \S+", "", line)
        return scalars, line


class ProgressHook(Hook):
    """Prints the usual line of progress, with the time left, whenever the log has been silent for a while.

    It adds nothing to the scalars, whose steps stay those of `default_hooks.logger.interval`.
    """

    priority = "VERY_LOW"  # after the LoggerHook

    def before_train(self, runner: Runner) -> None:
        self._last_line = time.monotonic()
        runner.logger.addFilter(self._note_line)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._break_silence(runner, batch_idx, "train")

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._break_silence(runner, batch_idx, "val")

    def _note_line(self, record: object) -> bool:
        self._last_line = time.monotonic()
        return True

    def _break_silence(self, runner: Runner, batch_idx: int, mode: str) -> None:
        if runner.rank == 0 and time.monotonic() - self._last_line >= _LONGEST_SILENCE:
            runner.logger.info(runner.log_processor.get_log_after_iter(runner, batch_idx, mode)[1])
