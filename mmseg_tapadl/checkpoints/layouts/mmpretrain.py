"""MMPretrain's own older files, which its models mend in load hooks. We compare keys before any hook runs."""

from torch import nn

from mmseg_tapadl.checkpoints.layouts.keys import rename, without
from mmseg_tapadl.checkpoints.reading import Weights


def translate(weights: Weights, rest: Weights, backbone: nn.Module) -> Weights:
    """Swin's last norm used to have no stage number, and Swin V2 computes its table of coordinates."""
    if not any(".attn.w_msa." in key for key in weights):
        return weights
    last = len(getattr(backbone, "stages", ())) - 1
    if hasattr(backbone, f"norm{last}"):
        weights = rename(weights, {r"^norm\.": f"norm{last}."})
    tables = {key: value for key, value in backbone.state_dict().items() if key.endswith("relative_coords_table")}
    return without(r"relative_coords_table$", weights) | tables
