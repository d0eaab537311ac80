"""What a run prints."""

import re
from typing import Any

from mmengine.runner import LogProcessor, Runner


class BriefLogProcessor(LogProcessor):
    """Leaves scalars with a slash in their name, such as `adl/layer3`, to the visualiser alone."""

    def get_log_after_iter(self, runner: Runner, batch_idx: int, mode: str) -> tuple[dict[str, Any], str]:
        scalars, line = super().get_log_after_iter(runner, batch_idx, mode)
        return scalars, re.sub(r" +[^\s:]+/[^\s:]+: \S+", "", line).rstrip()
